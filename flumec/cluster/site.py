"""Configure the native cluster like the Docker image, with this machine's addresses, folders and node labels."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from flumec.cluster import folders, ports
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass

_MASTER = {
    "hdfs-site": {"dfs.namenode.rpc-address": ports.HDFS, "dfs.namenode.http-address": ports.HDFS_WEB},
    "yarn-site": {
        "yarn.resourcemanager.scheduler.address": 8030,
        "yarn.resourcemanager.resource-tracker.address": 8031,
        "yarn.resourcemanager.address": 8032,
        "yarn.resourcemanager.admin.address": 8033,
        "yarn.resourcemanager.webapp.address": ports.YARN_WEB,
    },
    "mapred-site": {
        "mapreduce.jobhistory.address": 10020,
        "mapreduce.jobhistory.admin.address": 10033,
        "mapreduce.jobhistory.webapp.address": ports.HISTORY_WEB,
    },
}
# Worker n has the ten ports from 23000 + 10n.
_WORKER = {
    "hdfs-site": {"dfs.datanode.address": 0, "dfs.datanode.ipc.address": 1, "dfs.datanode.http.address": 2},
    "yarn-site": {
        "yarn.nodemanager.address": 3,
        "yarn.nodemanager.localizer.address": 4,
        "yarn.nodemanager.webapp.address": 5,
    },
    "mapred-site": {"mapreduce.shuffle.port": 6},
}
_PATIENCE_MS = "120000"
"""On one machine a silent worker is usually a starved one, and giving it up would kill its containers."""


@dataclass(frozen=True)
class NativeNode:
    """A node is the master, whose settings clients use too, or a worker."""

    root: Path
    number: int
    """The master's is 0."""
    port_offset: int

    @property
    def name(self) -> str:
        return f"worker-{self.number}" if self.number else "master"

    @property
    def conf(self) -> Path:
        return self.root / "conf" / self.name

    @property
    def data(self) -> Path:
        return self.root / "data" / self.name

    @property
    def label_store(self) -> Path:
        return self.data / "labels"

    @property
    def node_manager(self) -> str:
        """Return a worker's name in YARN."""
        return f"localhost:{self._listeners(self.number)['yarn-site']['yarn.nodemanager.address']}"

    def ports(self) -> list[int]:
        return [port for listeners in self._listeners(self.number).values() for port in listeners.values()]

    def configure(self, classpath: list[str], extra: dict[str, dict[str, str]] | None = None) -> None:
        """`extra` has more settings, by file."""
        jars = ",".join(["$HADOOP_CONF_DIR", *classpath])
        changes = {
            "core-site": {
                "fs.defaultFS": f"hdfs://localhost:{ports.HDFS + self.port_offset}",
                "hadoop.tmp.dir": str(self.data),
            },
            # All workers share one disk, so a second copy would protect nothing.
            "hdfs-site": {
                "dfs.replication": "1",
                "dfs.datanode.hostname": "localhost",
                "dfs.namenode.heartbeat.recheck-interval": _PATIENCE_MS,
            },
            "yarn-site": {
                "yarn.nm.liveness-monitor.expiry-interval-ms": _PATIENCE_MS,
                "yarn.resourcemanager.hostname": "localhost",
                "yarn.nodemanager.hostname": "localhost",
                "yarn.application.classpath": jars,
                "yarn.node-labels.fs-store.root-dir": f"file://{self.label_store}",
            },
            "mapred-site": {"mapreduce.application.classpath": jars},
        }
        for number in {0, self.number}:
            for file, listeners in self._listeners(number).items():
                for key, port in listeners.items():
                    changes[file][key] = str(port) if key.endswith(".port") else f"localhost:{port}"
        for file, settings in (extra or {}).items():
            changes.setdefault(file, {}).update(settings)

        self.conf.mkdir(parents=True, exist_ok=True)
        for source in (folders.shipped() / "conf").iterdir():
            if source.suffix == ".xml":
                write_site(self.conf / source.name, read_site(source) | changes.get(source.stem, {}))
            else:
                shutil.copyfile(source, self.conf / source.name)

    def _listeners(self, number: int) -> dict[str, dict[str, int]]:
        table, base = (_WORKER, 23000 + 10 * number) if number else (_MASTER, 0)
        base += self.port_offset
        return {file: {key: base + port for key, port in keys.items()} for file, keys in table.items()}


def read_site(path: Path) -> dict[str, str]:
    return {row.findtext("name", ""): row.findtext("value", "") for row in ElementTree.parse(path).iter("property")}


def write_site(path: Path, settings: dict[str, str]) -> None:
    root = ElementTree.Element("configuration")
    for key, value in settings.items():
        row = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(row, "name").text = key
        ElementTree.SubElement(row, "value").text = value
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="UTF-8", xml_declaration=True)


def check_labels(labels: Sequence[str], workers: int) -> None:
    for label in labels:
        if not re.fullmatch(r"[0-9A-Za-z][\w-]{0,254}", label, re.ASCII):
            raise UsageError(f"--labels: a label is a letter or digit, then also - and _, which {label!r} is not")
    if len(labels) > workers:
        raise UsageError(f"a worker has one label, so {len(labels)} labels need --workers {len(labels)}")


def label_settings(labels: Sequence[str], workers: int) -> dict[str, dict[str, str]]:
    """Return the settings that the labels need, by site file."""
    shares = {
        f"yarn.scheduler.capacity.{queue}.accessible-node-labels.{label}.capacity": "100"
        for label in labels
        for queue in ("root", "root.default")
    }
    # Tasks borrow labelled nodes, but an application master would wait for ever for an unlabelled one.
    master = {"mapreduce.job.am.node-label-expression": labels[0]} if len(labels) == workers else {}
    return {"capacity-scheduler": shares, "mapred-site": master}


def label_commands(labels: Sequence[str], addresses: Sequence[str]) -> list[list[str]]:
    """Return the arguments of each call of `yarn rmadmin`. The first label is the first worker's, and so on."""
    created = ",".join(f"{label}(exclusive=false)" for label in dict.fromkeys(labels))
    assigned = " ".join(f"{address}={label}" for address, label in zip(addresses, labels, strict=False))
    return [["-addToClusterNodeLabels", created], ["-replaceLabelsOnNode", assigned]] if labels else []
