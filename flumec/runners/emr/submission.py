"""Build the requests for EMR, and make none, with mrjob's runner under current defaults and flumec's flags."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flumec.options import Options
from flumec.runners.emr import bootstrap, labels
from flumec.runners.hadoop.submission import StreamingSubmission
from flumec.runtime.errors import UsageError
from flumec.runtime.mrjob_compat import import_mrjob
from flumec.runtime.records import dataclass

UNCHOSEN_TEMP = "s3://flumec-temp-REGION-RANDOM/"
"""It stands for the bucket that a run finds or creates."""
STEPS_AT_ONCE = 4
SERVICE_ROLES = ("EMR_DefaultRole_V2", "EMR_DefaultRole")
"""A run takes the first that exists. `aws emr create-default-roles` makes the second."""
INSTANCE_PROFILE = "EMR_EC2_DefaultRole"
_DEFAULTS = {
    "image_version": "7.13.0",
    "applications": ["Hadoop"],
    "iam_instance_profile": INSTANCE_PROFILE,
    "num_core_instances": 2,
    "max_concurrent_steps": STEPS_AT_ONCE,
    "max_mins_idle": 30,
    "check_cluster_every": 5,
    "region": None,
}
_SAME_IN_MRJOB = ("cluster_id", "region", "release_label", "subnet", "instance_type")
_RENAMED_IN_MRJOB = {
    "s3_temp": "cloud_tmp_dir",
    "core_instances": "num_core_instances",
    "spot_task_instances": "num_task_instances",
    "service_role": "iam_service_role",
    "instance_profile": "iam_instance_profile",
}
_FOR_NEW_CLUSTERS = (
    "release_label",
    "subnet",
    "tag",
    "instance_type",
    "core_instances",
    "spot_task_instances",
    "disk_gb",
    "service_role",
    "instance_profile",
)
_mrjob = import_mrjob("emr")
RUN_TAG = "flumec-run"
POLICY_TAG = "for-use-with-amazon-emr-managed-policies"
"""The v2 managed policies allow nothing on a cluster that is created without it."""
_IDLE_SECONDS = range(60, 7 * 24 * 3600 + 1)
_LARGEST_VOLUME_GB = 1024


def check_flags(options: Options) -> None:
    given = [name for name in _FOR_NEW_CLUSTERS if getattr(options, name) not in (None, {})]
    if options.cluster_id and given:
        raise UsageError(f"--{given[0].replace('_', '-')} describes a new cluster, so it cannot go with --cluster-id")
    if options.s3_temp is not None and not re.fullmatch(r"s3://[\w.-]+(/[\w./=-]*)?", str(options.s3_temp), re.ASCII):
        # Hadoop takes the files below it in a list of URIs with commas between them.
        raise UsageError(f"--s3-temp must be s3://BUCKET/FOLDER, in letters, digits and ._=-/, not {options.s3_temp}")
    if options.release_label is not None and not re.fullmatch(r"emr-\d+\.\d+\.\d+", options.release_label):
        raise UsageError(f"--release-label must be like emr-{_DEFAULTS['image_version']}, not {options.release_label}")


class EmrSubmission(StreamingSubmission, _mrjob.EMRJobRunner):  # type: ignore[name-defined, misc]
    def __init__(self, options: Options, **keywords: Any) -> None:
        flags = {name: getattr(options, name) for name in _SAME_IN_MRJOB}
        flags |= {theirs: getattr(options, ours) for ours, theirs in _RENAMED_IN_MRJOB.items()}
        super().__init__(options, **{**flags, "tags": dict(options.tag), "pool_clusters": False, **keywords})

    @classmethod
    def _default_opts(cls) -> dict[str, Any]:
        return {**super()._default_opts(), **_DEFAULTS}

    @property
    def installs_python(self) -> bool:
        """Tell whether the nodes' Python is flumec's to set up."""
        named = self.options.python_bin or self._opts["task_python_bin"] or self._opts["python_bin"]
        is_declined = self._opts["bootstrap_python"] is False
        return not (self._opts["cluster_id"] or named or self.options.env_archive or is_declined)

    @property
    def names_service_role(self) -> bool:
        return bool(self._opts["iam_service_role"] or self._opts["extra_cluster_params"].get("ServiceRole"))

    def bootstrap_files(self, folder: str) -> list[tuple[str, str]]:
        """Write the bootstrap script, and return each local file that a new cluster needs, with its place on S3."""
        self._upload_mgr = _mrjob.UploadDirManager(f"{folder}/")
        self._create_dir_archives()
        self._add_bootstrap_files_for_upload(persistent=True)
        copies = sorted(self._upload_mgr.path_to_uri().items(), key=lambda copy: copy[1])
        for path in (path for path, _ in copies if not os.path.isfile(path)):
            raise UsageError(f"the cluster's bootstrap needs {path}, which is not a file")
        return copies

    def _bootstrap_python(self) -> list[list[Any]]:
        return bootstrap.commands(self.options.requirements) if self.installs_python else []

    def _service_role(self) -> str:
        """mrjob would create a role."""
        return str(self._opts["iam_service_role"] or SERVICE_ROLES[0])

    def _set_cloud_tmp_dir(self) -> None:
        self._opts["cloud_tmp_dir"] = UNCHOSEN_TEMP

    def _check_and_fix_s3_dir(self, uri: str) -> str:
        """mrjob would put every job's output on S3."""
        return uri if uri == self._output_dir else str(super()._check_and_fix_s3_dir(uri))

    def _libjar_paths(self) -> list[str]:
        jars = self.settings["libjars"]
        return [jar.removeprefix("file://") if jar.startswith("file://") else node_jar(jar) for jar in jars]


def node_jar(path: str) -> str:
    """Return a library's name in the step's working folder. Hadoop's client loads it, so it cannot stay on S3."""
    return f"lib-{os.path.basename(path)}"


@dataclass(frozen=True)
class ClusterRequest:
    run_job_flow: dict[str, Any]
    uploads: list[tuple[str, str]]
    """These files must be on S3 first."""


def cluster_request(options: Options, run_id: str, temp: str, scratch: Path, node_labels: set[str]) -> ClusterRequest:
    """Have mrjob build the request from the flags and mrjob.conf, and add what it lacks. This makes no network call."""
    conf = EmrSubmission(options, cloud_tmp_dir=temp, local_tmp_dir=str(scratch))
    settings = conf.settings
    uploads = conf.bootstrap_files(f"{run_folder(temp, run_id)}/bootstrap")
    request = conf._cluster_kwargs(persistent=True)
    request["Name"] = cluster_name(settings, run_id)

    tags = {tag["Key"]: tag.get("Value", "") for tag in request.get("Tags", ())}
    tags = {POLICY_TAG: "true", **tags, **settings["tags"], RUN_TAG: run_id}
    request["Tags"] = [{"Key": key, "Value": "" if value is None else str(value)} for key, value in tags.items()]

    # mrjob's own watchdog stays as well, because EMR's policy never fires while HDFS is a tenth full.
    idle = int(settings["max_mins_idle"] * 60)
    if idle not in _IDLE_SECONDS:
        raise UsageError(f"max_mins_idle must be between a minute and a week, not {settings['max_mins_idle']}")
    if _takes_idle_policy(request) and "AutoTerminationPolicy" not in settings["extra_cluster_params"]:
        request.setdefault("AutoTerminationPolicy", {"IdleTimeout": idle})

    for group in request["Instances"].get("InstanceGroups", ()):
        if options.spot_task_instances and group["InstanceRole"] == "TASK":
            group["Market"] = "SPOT"  # with no bid, at up to the on-demand price
    if options.disk_gb:
        _add_disks(request["Instances"], options.disk_gb)

    # A failed task's traceback is read with `yarn logs`.
    _properties(request, "yarn-site").setdefault("yarn.log-aggregation-enable", "true")

    for classification, added in labels.additions(request, node_labels, options.queue).items():
        properties = _properties(request, classification)
        properties.update(added | properties)
    labels.require(request, node_labels)
    return ClusterRequest(request, uploads)


def _takes_idle_policy(request: dict[str, Any]) -> bool:
    release = labels.release_of(request)
    return (5, 30) <= release < (6, 0) or release >= (6, 1)


def _add_disks(instances: dict[str, Any], gigabytes: int) -> None:
    """Give the workers this much each, or the primary node if it is the only one with HDFS."""
    count = math.ceil(gigabytes / _LARGEST_VOLUME_GB)
    volume = {"VolumeType": "gp3", "SizeInGB": math.ceil(gigabytes / count)}
    disks = {"EbsBlockDeviceConfigs": [{"VolumeSpecification": volume, "VolumesPerInstance": count}]}
    nodes = [(group["InstanceRole"], group) for group in instances.get("InstanceGroups", ())]
    for fleet in instances.get("InstanceFleets", ()):
        nodes += [(fleet["InstanceFleetType"], kind) for kind in fleet.get("InstanceTypeConfigs", ())]
    has_core = any(role == "CORE" for role, _ in nodes)
    for role, node in nodes:
        if role != "MASTER" or not has_core:
            node["EbsConfiguration"] = disks


def cluster_name(settings: Mapping[str, Any], run_id: str) -> str:
    return settings["extra_cluster_params"].get("Name") or f"flumec {run_id}"


def run_folder(temp: str, run_id: str) -> str:
    return f"{temp.rstrip('/')}/flumec-{run_id}"


def _properties(request: dict[str, Any], classification: str) -> dict[str, str]:
    """EMR takes each classification once, so flumec's settings join the user's."""
    every = request.setdefault("Configurations", [])
    found = next((each for each in every if each["Classification"] == classification), None)
    if found is None:
        every.append(found := {"Classification": classification})
    properties: dict[str, str] = found.setdefault("Properties", {})
    return properties
