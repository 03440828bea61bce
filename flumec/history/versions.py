"""A program's source has versions. Each is a child of the one that ran just before it first did."""

from __future__ import annotations

from dataclasses import field

from flumec.history.store import HistoryStore
from flumec.runtime.records import dataclass


@dataclass
class Version:
    name: str
    runs: list[str] = field(default_factory=list)
    """The oldest is first."""
    children: list[Version] = field(default_factory=list)


def version_trees(store: HistoryStore, programs: list[str]) -> list[Version]:
    versions: dict[str, Version] = {}
    roots: list[Version] = []
    for program, name, parent in store.query("SELECT program, version, parent FROM versions ORDER BY rowid"):
        if program in programs and name not in versions:
            (versions[parent].children if parent in versions else roots).append(version := Version(name))
            versions[name] = version
    query = """SELECT program, id, json_extract(json, '$') FROM runs JOIN facts ON run = id
               WHERE name = 'version' ORDER BY started"""
    for program, run, name in store.query(query):
        if program in programs and name in versions:
            versions[name].runs.append(run)
    return roots
