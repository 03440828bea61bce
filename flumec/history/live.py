"""A running driver keeps a small file of what its rounds are doing, for `flumec ui`. It goes when the run ends."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import msgspec

from flumec import folders
from flumec.runners.base import TaskProgress


class LiveRound(msgspec.Struct):
    title: str
    status: str
    tasks: list[TaskProgress] = []
    """Only the local runner tells of single tasks."""


def _file(run: str) -> Path:
    return folders.home() / "running" / f"{run}.json"


def publish(run: str, rounds: list[LiveRound]) -> None:
    with suppress(OSError):  # the history has warned of its folder already
        if rounds:
            (draft := _file(run).with_suffix(".new")).write_bytes(msgspec.json.encode(rounds))
            draft.replace(_file(run))
        else:
            _file(run).unlink()


def live_rounds(run: str) -> list[LiveRound]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_file(run).read_bytes(), type=list[LiveRound])
    return []
