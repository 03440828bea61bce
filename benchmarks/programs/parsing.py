"""The Python peers parse JSON with msgspec, as flumec does where it makes Python objects."""

from __future__ import annotations

from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode


def parse_json(line: str) -> Any:
    return _decode(line)
