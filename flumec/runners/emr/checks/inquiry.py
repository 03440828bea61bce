"""Holds what the checks share: a way to ask AWS, and what they have found."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flumec.runners.emr.account import Account, AwsError, explained
from flumec.runtime.records import dataclass


@dataclass(frozen=True)
class Finding:
    text: str
    commands: tuple[str, ...]
    """Run in this order, they mend it."""

    def __str__(self) -> str:
        return "\n    ".join([self.text, *self.commands])


class Inquiry:
    """It only reads. `request` is the RunJobFlow request that is about to be sent."""

    def __init__(self, account: Account, request: dict[str, Any]) -> None:
        self.account, self.request = account, request
        self.obstacles: list[Finding] = []
        """With any of these the cluster would not start."""
        self.warnings: list[Finding] = []
        self.unchecked: list[str] = []

    def refuse(self, text: str, *commands: str) -> None:
        self.obstacles.append(Finding(text, commands))

    def warn(self, text: str, *commands: str) -> None:
        self.warnings.append(Finding(text, commands))

    @contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        """Give up a check that AWS does not answer. Many who may start a cluster may not read IAM or quotas."""
        try:
            yield
        except AwsError as error:
            self.unchecked.append(f"{subject} ({error.code or 'no answer'})")

    def get(self, service: str, operation: str, **parameters: Any) -> Any:
        with explained(f"call {operation}"):
            return getattr(self.account.client_for_checks(service), operation)(**parameters)

    def every(self, service: str, operation: str, key: str, **parameters: Any) -> list[Any]:
        """Return the items under `key` on all the pages of a listing."""
        with explained(f"call {operation}"):
            pages = self.account.client_for_checks(service).get_paginator(operation).paginate(**parameters)
            return [item for page in pages for item in page[key]]

    def command(self, service: str, verb: str, **flags: str | list[str] | dict[str, Any]) -> str:
        """Spell an `aws` command for this run's profile and region. A dict is a policy."""
        if service != "iam":
            flags["region"] = self.account.region
        if self.account.profile:
            flags["profile"] = self.account.profile
        words = ["aws", service, verb]
        for name, value in flags.items():
            spelled = json.dumps(value, separators=(",", ":")) if isinstance(value, dict) else value
            words += [f"--{name.replace('_', '-')}", *([spelled] if isinstance(spelled, str) else spelled)]
        return shlex.join(words)
