"""These are the only ways that users' text gets into generated code: as an identifier, or in a comment."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable


class Names:
    """Gives each thing one identifier. All end in a number, so none is a keyword or one of the loops' own names."""

    def __init__(self) -> None:
        self._given: dict[Hashable, str] = {}
        self._uses: Counter[str] = Counter()

    def of(self, thing: Hashable, hint: str) -> str:
        if thing not in self._given:
            stem = re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "_", hint.lower()))[:32].strip("_") or "step"
            self._uses[stem] += 1
            self._given[thing] = f"{stem}_{self._uses[stem]}"
        return self._given[thing]
