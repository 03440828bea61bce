"""Keeps credentials out of the history."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping

MASK = "<hidden>"
_SECRET_NAME = re.compile(r"secret|passw|passphrase|credential|token(?!s|iz)|(api|access|account|private).?key", re.I)
_IN_URL = re.compile(r"://[^/:@\s]+:([^/@\s]+)@")
_LEAST_LENGTH = 6
"""A shorter value would be found everywhere by chance."""


def masked(settings: Mapping[str, object]) -> dict[str, object]:
    return {name: MASK if _SECRET_NAME.search(name) else value for name, value in settings.items()}


class Secrets:
    """The values, among the environment and these settings, whose names or places mark them as credentials."""

    def __init__(self, *settings: Mapping[str, object]) -> None:
        pairs = [(name, str(value)) for each in (os.environ, *settings) for name, value in each.items()]
        found = {value for name, value in pairs if _SECRET_NAME.search(name) and not os.path.exists(value)}
        found.update(password for _, value in pairs for password in _IN_URL.findall(value))
        spellings = {form for value in found for form in (value, json.dumps(value)[1:-1], repr(value)[1:-1])}
        self._values = sorted((value.encode(errors="replace") for value in spellings), key=len, reverse=True)
        self._values = [value for value in self._values if len(value) >= _LEAST_LENGTH and not value.isdigit()]

    def are_in(self, data: bytes) -> bool:
        return any(value in data for value in self._values)

    def removed(self, data: bytes) -> bytes:
        for value in self._values:
            data = data.replace(value, MASK.encode())
        return data
