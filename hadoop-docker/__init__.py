# ruff: noqa: N999 - installed as flumec.hadoop_docker
"""The image and Compose file of the Docker cluster, and the parts that the native cluster shares with them."""
