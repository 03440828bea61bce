"""What Hadoop itself recorded of a job, from the REST APIs of JobHistory and the ResourceManager."""

import json
import os
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from flumec.cluster.site import read_site

TASK = "org.apache.hadoop.mapreduce.TaskCounter"


def _get(file, address, path):
    host = read_site(Path(os.environ["HADOOP_CONF_DIR"], file))[address]
    request = Request(f"http://{host}/ws/v1/{path}", headers={"Accept": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
        return json.load(reply)


def node_labels():
    """By each node's web address, which is how an attempt names it."""
    nodes = _get("yarn-site.xml", "yarn.resourcemanager.webapp.address", "cluster/nodes")["nodes"]["node"]
    return {node["nodeHTTPAddress"]: "".join(node.get("nodeLabels", ())) for node in nodes}


class Job:
    def __init__(self, entry):
        """`entry` is a round's, in the report."""
        self._id = entry["hadoop"]["application"].replace("application", "job")
        deadline = time.monotonic() + 60
        while True:
            try:
                self._tasks = self._get("tasks")["tasks"]["task"]
                return
            except HTTPError:  # the application master has not handed its history over yet
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.3)

    def _get(self, path):
        return _get(
            "mapred-site.xml", "mapreduce.jobhistory.webapp.address", f"history/mapreduce/jobs/{self._id}/{path}"
        )

    def _each(self, kind, part):
        return [self._get(f"tasks/{task['id']}/{part}") for task in self._tasks if task["type"] == kind]

    def masters(self):
        return self._get("jobattempts")["jobAttempts"]["jobAttempt"]

    def attempts(self, kind):
        return [attempt for task in self._each(kind, "attempts") for attempt in task["taskAttempts"]["taskAttempt"]]

    def counter(self, kind, group, name):
        """Its value in each task."""
        return [
            sum(
                counter["value"]
                for each in task["jobTaskCounters"]["taskCounterGroup"]
                for counter in each["counter"]
                if (each["counterGroupName"], counter["name"]) == (group, name)
            )
            for task in self._each(kind, "counters")
        ]
