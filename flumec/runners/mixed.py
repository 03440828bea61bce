"""Under `--local-below`, run each round on the driver or on the cluster, as its request says."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from flumec.runners.base import JobRequest, JobResult, Observer, Runner, RunSession
from flumec.runners.local import LocalRunner
from flumec.storage.base import Entry
from flumec.storage.storage import Storage


class MixedRunner(Runner):
    """Either side reads the other's files: the local runner fetches them, and a cluster's runner uploads them.

    All else is the cluster's to answer. So a round has the same reducers wherever it runs.
    """

    def __init__(self, cluster: Runner) -> None:
        super().__init__(cluster.options)
        self._cluster, self._local = cluster, LocalRunner(cluster.options, beside_cluster=True)
        self.storage = self._local.storage = cluster.storage
        self.parallel_jobs = cluster.parallel_jobs
        self._local_turn = threading.Lock()

    @contextmanager
    def session(self, session: RunSession) -> Iterator[None]:
        # The two may fetch one file at the same time, so each has a folder of its own.
        own = replace(session, scratch=session.scratch / "driver")
        with self._cluster.session(session), self._local.session(own):
            yield

    def run(self, job: JobRequest, observer: Observer) -> JobResult:
        if not job.is_on_driver:
            return self._cluster.run(job, observer)
        observer.status("waiting for the driver")
        with self._local_turn:  # one round takes all the workers
            return self._local.run(job, observer)

    def cancel(self) -> None:
        self._local.cancel()
        self._cluster.cancel()

    @property
    def plan_storage(self) -> Storage:
        return self._cluster.plan_storage

    def state_folder(self, folder: str, plan_only: bool) -> str | None:
        return self._cluster.state_folder(folder, plan_only)

    def preview(self, rounds: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        return self._cluster.preview(rounds)

    def reducers_for(self, shuffle_bytes: float) -> int:
        return self._cluster.reducers_for(shuffle_bytes)

    @property
    def folders(self) -> list[str]:
        return self._cluster.folders

    def outlasts_session(self, place: str) -> bool:
        return self._cluster.outlasts_session(place)

    def has(self, result: JobResult, files: Sequence[Entry]) -> bool:
        return self._cluster.has(result, files)

    def rejoin(self, run_id: str, name: str, job: JobRequest, observer: Observer) -> JobResult | None:
        return self._cluster.rejoin(run_id, name, job, observer)

    def abandon(self, runs: Mapping[str, Sequence[str]]) -> None:
        self._cluster.abandon(runs)

    def discard(self, files: Sequence[Entry]) -> None:
        self._cluster.discard(files)
