"""Where flumec keeps things on this machine."""

from __future__ import annotations

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("FLUMEC_HOME") or "~/.flumec").expanduser().absolute()


def cache() -> Path:
    """Apart from FLUMEC_HOME, so that a fresh one costs no download."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "flumec"
