"""Finds the service role, and checks it, the nodes' instance profile and the roles that AWS's services keep."""

from __future__ import annotations

from typing import Any

from flumec.runners.emr.account import AwsError
from flumec.runners.emr.checks.inquiry import Inquiry
from flumec.runners.emr.submission import INSTANCE_PROFILE, SERVICE_ROLES
from flumec.runtime.records import dataclass

_EMR, _EC2, _SPOT = "elasticmapreduce.amazonaws.com", "ec2.amazonaws.com", "spot.amazonaws.com"
_V2_POLICY = "AmazonEMRServicePolicy_v2"
_PASSING_POLICY = "flumec-pass-role"
"""The commands here give this name, and the name of a role after it, to the policy that lets EMR pass that role."""
_MOST_SUGGESTED = 5


@dataclass(frozen=True)
class ServiceRole:
    name: str
    """RunJobFlow takes this. It is an ARN if the role has a path."""
    has_only_v2_policy: bool = False
    """Then what it may do is known. Any other policy may allow more, so nothing is concluded from one."""
    passed_roles: tuple[str, ...] = ()
    """With only that policy, it can give nodes these roles."""


def find_service_role(inquiry: Inquiry, *, is_named: bool) -> ServiceRole:
    """Take the role that the user named, or else the first of AWS's default names that the account may have."""
    names = [inquiry.request["ServiceRole"]] if is_named else list(SERVICE_ROLES)
    for name in names:
        chosen = name
        with inquiry.checking("the service role"):
            if (role := _role(inquiry, name)) is None:
                continue
            chosen = name if role["Path"] == "/" else role["Arn"]
            _require_trust(inquiry, role, _EMR)
            return _with_policies(inquiry, chosen)
        return ServiceRole(chosen)  # IAM would not say, so it may well be right

    others = []
    with inquiry.checking("the account's other roles"):
        others = [role["RoleName"] for role in inquiry.every("iam", "list_roles", "Roles") if _is_for_emr(role)]
    inquiry.refuse(
        f"There is no service role {' or '.join(names)}. {_choose('--service-role', others)}",
        inquiry.command("iam", "create-role", role_name=_bare(names[0]), assume_role_policy_document=_trusting(_EMR)),
        _attach(inquiry, _bare(names[0]), f"service-role/{_V2_POLICY}"),
    )
    return ServiceRole(names[0], has_only_v2_policy=True, passed_roles=(INSTANCE_PROFILE,))


def _with_policies(inquiry: Inquiry, name: str) -> ServiceRole:
    role = _bare(name)
    attached = inquiry.every("iam", "list_attached_role_policies", "AttachedPolicies", RoleName=role)
    inline = inquiry.every("iam", "list_role_policies", "PolicyNames", RoleName=role)
    passed = [each.removeprefix(f"{_PASSING_POLICY}-") for each in inline if each.startswith(_PASSING_POLICY)]
    if len(passed) < len(inline) or any(each["PolicyName"] != _V2_POLICY for each in attached):
        return ServiceRole(name)
    if not attached:
        inquiry.refuse(
            f"The service role {role} has no policy. Attach AWS's:",
            _attach(inquiry, role, f"service-role/{_V2_POLICY}"),
        )
    return ServiceRole(name, has_only_v2_policy=True, passed_roles=(INSTANCE_PROFILE, *passed))


def check_instance_profile(inquiry: Inquiry, service_role: ServiceRole, temp: str) -> None:
    """`temp` is the folder on S3 that the nodes write to."""
    name = _bare(inquiry.request["JobFlowRole"])
    found = _unless_absent(inquiry, "get_instance_profile", InstanceProfileName=name)
    roles = found["InstanceProfile"]["Roles"] if found else []
    if roles:
        _require_trust(inquiry, roles[0], _EC2)
    elif found:
        inquiry.refuse(f"The instance profile {name} holds no role. Give it one:", *_fill_profile(inquiry, name, temp))
    else:
        others = []
        with inquiry.checking("the account's other instance profiles"):
            profiles = inquiry.every("iam", "list_instance_profiles", "InstanceProfiles")
            others = [each["InstanceProfileName"] for each in profiles if "emr" in each["InstanceProfileName"].lower()]
        inquiry.refuse(
            f"There is no instance profile {name}. {_choose('--instance-profile', others)}",
            inquiry.command("iam", "create-instance-profile", instance_profile_name=name),
            *_fill_profile(inquiry, name, temp),
        )

    role = roles[0]["RoleName"] if roles else name
    if service_role.has_only_v2_policy and role not in service_role.passed_roles:
        arn = roles[0]["Arn"] if roles else f"arn:{inquiry.account.partition}:iam::*:role/{role}"
        inquiry.refuse(
            f"{_V2_POLICY} lets EMR give nodes only the role {INSTANCE_PROFILE}. Allow {role} too:",
            _allow(inquiry, _bare(service_role.name), f"{_PASSING_POLICY}-{role}", ["iam:PassRole"], arn),
        )


def _fill_profile(inquiry: Inquiry, name: str, temp: str) -> list[str]:
    """Return the commands that put a role of the same name into the instance profile, and create it if need be."""
    add = inquiry.command("iam", "add-role-to-instance-profile", instance_profile_name=name, role_name=name)
    with inquiry.checking("the nodes' role"):
        if _role(inquiry, name):
            return [add]
    objects = f"arn:{inquiry.account.partition}:s3:::{temp.removeprefix('s3://').rstrip('/')}/*"
    return [
        inquiry.command("iam", "create-role", role_name=name, assume_role_policy_document=_trusting(_EC2)),
        _attach(inquiry, name, "AmazonS3ReadOnlyAccess"),
        _allow(inquiry, name, "flumec-temp", ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"], objects),
        add,
    ]


def check_linked_roles(inquiry: Inquiry, service_role: ServiceRole, *, uses_spot: bool) -> None:
    """AWS creates each of these at its first use, but only for a caller that is allowed to."""
    if not _role(inquiry, "AWSServiceRoleForEMRCleanup"):
        inquiry.warn(
            "EMR will create the role AWSServiceRoleForEMRCleanup, which needs your right to "
            "iam:CreateServiceLinkedRole. If the cluster fails for that, have an administrator run:",
            inquiry.command("iam", "create-service-linked-role", aws_service_name=_EMR),
        )
    if uses_spot and not _role(inquiry, "AWSServiceRoleForEC2Spot"):
        (inquiry.refuse if service_role.has_only_v2_policy else inquiry.warn)(
            f"Spot instances need the role AWSServiceRoleForEC2Spot, which {_V2_POLICY} cannot create. Create it:",
            inquiry.command("iam", "create-service-linked-role", aws_service_name=_SPOT),
        )


def _require_trust(inquiry: Inquiry, role: dict[str, Any], service: str) -> None:
    if _trusts(role, service):
        return
    # The command replaces the whole policy, so it repeats what is there.
    policy = {**role["AssumeRolePolicyDocument"], "Statement": [*_statements(role), *_trusting(service)["Statement"]]}
    inquiry.refuse(
        f"The role {role['RoleName']} does not trust {service}. Add that to its trust policy:",
        inquiry.command("iam", "update-assume-role-policy", role_name=role["RoleName"], policy_document=policy),
    )


def _trusts(role: dict[str, Any], service: str) -> bool:
    """Regions such as China's have principals with other endings, so only a principal's first word is compared."""
    for statement in _statements(role):
        principal = statement.get("Principal", {})
        services = _as_list(principal.get("Service", [])) if isinstance(principal, dict) else [service]
        if statement["Effect"] == "Allow" and any(each.split(".")[0] == service.split(".")[0] for each in services):
            return True
    return False


def _is_for_emr(role: dict[str, Any]) -> bool:
    """EMR's service-linked roles and its role for scaling trust it too, but cannot start a cluster."""
    is_linked = role["Path"].startswith("/aws-service-role/")
    return _trusts(role, _EMR) and not is_linked and "autoscaling" not in role["RoleName"].lower()


def _statements(role: dict[str, Any]) -> list[Any]:
    return _as_list(role["AssumeRolePolicyDocument"].get("Statement", []))


def _as_list(value: Any) -> list[Any]:
    """In a policy, one value may stand for a list of it."""
    return value if isinstance(value, list) else [value]


def _role(inquiry: Inquiry, name: str) -> dict[str, Any] | None:
    found = _unless_absent(inquiry, "get_role", RoleName=_bare(name))
    return found["Role"] if found else None


def _unless_absent(inquiry: Inquiry, operation: str, **parameters: str) -> Any:
    try:
        return inquiry.get("iam", operation, **parameters)
    except AwsError as error:
        if error.code == "NoSuchEntity":
            return None
        raise


def _bare(name: str) -> str:
    """EMR also takes an ARN or a name with its path, but IAM only the name."""
    return name.rpartition("/")[2]


def _choose(flag: str, others: list[str]) -> str:
    return f"Pass {flag} with one of {', '.join(others[:_MOST_SUGGESTED])}, or create it:" if others else "Create it:"


def _policy(**statement: Any) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]}


def _trusting(service: str) -> dict[str, Any]:
    return _policy(Principal={"Service": service}, Action="sts:AssumeRole")


def _attach(inquiry: Inquiry, role: str, policy: str) -> str:
    arn = f"arn:{inquiry.account.partition}:iam::aws:policy/{policy}"
    return inquiry.command("iam", "attach-role-policy", role_name=role, policy_arn=arn)


def _allow(inquiry: Inquiry, role: str, name: str, actions: list[str], resource: str) -> str:
    policy = _policy(Action=actions, Resource=resource)
    return inquiry.command("iam", "put-role-policy", role_name=role, policy_name=name, policy_document=policy)
