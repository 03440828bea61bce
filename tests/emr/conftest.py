from emr.rehearsal import emr  # noqa: F401
