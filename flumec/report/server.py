"""Serve the history to a browser on this machine. It only reads."""

from __future__ import annotations

import re
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs

from flumec.history import reading
from flumec.history.store import HistoryStore
from flumec.report import pages
from flumec.runtime.errors import FlumecError, UsageError

ADDRESS = "127.0.0.1"
_RUNS_PER_PAGE = 50
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.I)
"""Any port passes, as a tunnel may change it. Another name is a web site that has pointed its own at this address."""


def _page(path: str, query: dict[str, list[str]]) -> str:
    with reading.opened() as store:
        if match := re.fullmatch(r"/runs/([\w-]+)", path):
            return pages.run_page(reading.find_run(store, match[1]), served=True)
        if match := re.fullmatch(r"/(?:page/([1-9]\d{0,8}))?", path):
            return _list(
                store, int(match[1] or 1), {key: query[key][0] for key in ("program", "status") if key in query}
            )
        if path == "/compare":
            if len(names := query.get("run", [])) != 2:
                raise UsageError(f"go back and tick two runs to compare, not {len(names)}")
            runs = sorted((reading.find_run(store, name) for name in names), key=lambda run: run.started)
            return pages.comparison_page(*runs)
    raise UsageError("there is no such page")


def _list(store: HistoryStore, number: int, chosen: dict[str, str]) -> str:
    ids = reading.run_ids(store, [chosen["program"]] if "program" in chosen else None, chosen.get("status"))
    end = number * _RUNS_PER_PAGE
    runs = [reading.PastRun(store, run) for run in ids[end - _RUNS_PER_PAGE : end]]
    live = [run for run in reading.live_runs(store) if run.id in ids]
    older = number + 1 if ids[end:] else None
    return pages.history_page(runs, live, reading.all_programs(store), chosen=chosen, older=older)


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_GET(self) -> None:
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            return self._send(HTTPStatus.FORBIDDEN, "plain", f"only {ADDRESS} and localhost are served")
        path, _, query = self.path.partition("?")
        if path == "/live.js":
            return self._send(HTTPStatus.OK, "javascript", (files("flumec.templates") / "live.js").read_text("utf-8"))
        try:
            page = _page(path, parse_qs(query))
        except (FlumecError, OSError) as error:
            status = HTTPStatus.NOT_FOUND if isinstance(error, UsageError) else HTTPStatus.INTERNAL_SERVER_ERROR
            return self._send(status, "plain", str(error))
        return self._send(HTTPStatus.OK, "html", page)

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", f"{pages.SERVED_POLICY}; frame-ancestors 'none'")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        with suppress(ConnectionError):  # the reader has gone on to another page
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Pages that update themselves would fill the terminal."""


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int) -> None:
        try:
            super().__init__((ADDRESS, port), _Handler)
        except OSError as error:
            raise UsageError(f"cannot serve on port {port}: {error.strerror}. Choose another with --port") from None
        self.url = f"http://{ADDRESS}:{self.server_address[1]}/"
