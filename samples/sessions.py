"""Count the visitors who are on a site at each moment of a day, by kind of device.

Each user's requests shrink to a few sessions, and each session then expands to every moment that it covers. flumec
measures that, and stores the sessions between its two rounds rather than the requests or the moments.

    flumec plan samples/sessions.py
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import flumec

LOGS = str(Path(__file__).parent / "data" / "weblog")
TIMEOUT_SECONDS = 1800

Row = dict[str, Any]
Session = tuple[str, int, int]


def second_of(request: Row) -> int:
    return int(datetime.fromisoformat(request["time"].replace("Z", "+00:00")).timestamp())


def sessions_of(user: tuple[str, Sequence[Row]]) -> Iterator[Session]:
    """A session lasts until half an hour after its last request. Its device is that of its first."""
    (start, device), *later = sorted((second_of(request), request["agent"]) for request in user[1])
    end = start + TIMEOUT_SECONDS
    for second, agent in later:
        if second > end:
            yield device, start, end
            start, device = second, agent
        end = second + TIMEOUT_SECONDS
    yield device, start, end


def build(p: flumec.Pipeline, input: str = LOGS, output: str = "out/sessions", every_seconds: int = 10) -> None:
    def moments_of(session: Session) -> list[tuple[int, str]]:
        device, start, end = session
        return [(second, device) for second in range(start - start % every_seconds, end, every_seconds)]

    signed_in = p.read_jsonl(f"{input}/requests.jsonl").filter(lambda request: request["user"] is not None)
    sessions = signed_in.key_by(lambda request: request["user"]).group_by_key().flat_map(sessions_of)
    sessions.flat_map(moments_of).count().write_jsonl(output)
