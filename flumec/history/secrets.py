"""This module keeps credentials out of the history."""

from __future__ import annotations

import copy
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from flumec.runtime.records import dataclass

MASK = "<hidden>"
_SECRET_NAME = re.compile(r"secret|passw|passphrase|credential|token(?!s|iz)|(api|access|account|private).?key", re.I)
_IN_URL = re.compile(r"://[^/:@\s]+:([^/@\s]+)@")
_LEAST_LENGTH = 6
"""A shorter value would be found everywhere by chance."""


def masked(settings: Mapping[str, object]) -> dict[str, object]:
    return {name: MASK if _SECRET_NAME.search(name) else value for name, value in settings.items()}


@dataclass(frozen=True)
class Verbatim:
    """A later run acts on this path or name, so it is not masked, even if a password is a word of it."""

    value: Any


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, Verbatim) else str(value)


class Secrets:
    """Secrets are the values, in the environment and these settings, whose names or places mark a credential."""

    def __init__(self, *settings: Mapping[str, object]) -> None:
        pairs = [(name, str(value)) for each in (os.environ, *settings) for name, value in each.items()]
        found = {value for name, value in pairs if _SECRET_NAME.search(name) and not os.path.exists(value)}
        found.update(password for _, value in pairs for password in _IN_URL.findall(value))
        spellings = {form for value in found for form in (value, json.dumps(value)[1:-1], repr(value)[1:-1])}
        self._values = sorted((value.encode(errors="replace") for value in spellings), key=len, reverse=True)
        self._values = [value for value in self._values if len(value) >= _LEAST_LENGTH and not value.isdigit()]

    def are_in(self, data: bytes) -> bool:
        return any(value in data for value in self._values)

    def apart_from(self, texts: Iterable[str]) -> Secrets:
        """Return the secrets that are in none of `texts`."""
        known, rest = "\n".join(texts).encode(errors="replace"), copy.copy(self)
        rest._values = [value for value in self._values if value not in known]
        return rest

    def as_json(self, value: Any) -> str:
        text = json.dumps(value, default=_plain)
        return json.dumps(self._without(value), default=_plain) if self.are_in(text.encode()) else text

    def _without(self, value: Any) -> Any:
        if isinstance(value, dict):  # the names of fields stay, or the record could not be read back
            return {k if str(k).isidentifier() else self._without(k): self._without(v) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self._without, value))
        if value is None or isinstance(value, Verbatim | int | float):
            return value
        return self.removed(str(value).encode(errors="replace")).decode()

    def removed(self, data: bytes) -> bytes:
        for value in self._values:
            data = data.replace(value, MASK.encode())
        return data
