"""A WebHDFS client on the standard library alone, since tasks use it too and nodes have only Python."""

from __future__ import annotations

import http.client
import io
import json
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import quote, urlencode, urlsplit

_TIMEOUT_SECONDS = 120
_ERRORS: dict[str, type[OSError]] = {
    "FileNotFoundException": FileNotFoundError,
    "FileAlreadyExistsException": FileExistsError,
    "AccessControlException": PermissionError,
}


@dataclass(frozen=True)
class WebHdfs:
    url: str
    """The NameNode's web address."""
    user: str

    def call(self, method: str, path: str, op: str, **parameters: Any) -> Any:
        with self._send(method, self._address(path, op, parameters)) as response:
            return json.load(response)

    def read(self, path: str, offset: int, length: int) -> http.client.HTTPResponse:
        return self._send("GET", self._datanode("GET", path, "OPEN", offset=offset, length=length))

    def create(self, path: str, content: IO[bytes], size: int) -> None:
        self._send("PUT", self._datanode("PUT", path, "CREATE", overwrite="true"), content, size).close()

    def open(self, path: str, size: int) -> IO[bytes]:
        return io.BufferedReader(_RemoteFile(self, path, size), 1 << 16)

    def connect(self, scheme: str, host: str) -> http.client.HTTPConnection:
        kind = http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection
        return kind(host, timeout=_TIMEOUT_SECONDS, blocksize=1 << 20)

    def _address(self, path: str, op: str, parameters: dict[str, Any]) -> str:
        query = urlencode({"op": op, "user.name": self.user, **parameters}, quote_via=quote)
        return f"{self.url}/webhdfs/v1{quote(path)}?{query}"

    def _datanode(self, method: str, path: str, op: str, **parameters: Any) -> str:
        with self._send(method, self._address(path, op, parameters)) as response:
            return response.getheader("Location", "")

    def _send(self, method: str, url: str, body: IO[bytes] | None = None, size: int = 0) -> http.client.HTTPResponse:
        parts = urlsplit(url)
        headers = {"Connection": "close", "Content-Length": str(size), "Content-Type": "application/octet-stream"}
        try:
            connection = self.connect(parts.scheme, parts.netloc)
            connection.request(method, f"{parts.path}?{parts.query}", body, headers)
            response = connection.getresponse()
        except (OSError, http.client.HTTPException) as error:
            raise ConnectionError(f"WebHDFS at {parts.netloc} does not answer: {error}") from None
        if response.status < 400:
            return response
        with response:
            try:
                remote = json.load(response)["RemoteException"]
            except (ValueError, KeyError):
                remote = {"exception": "", "message": f"WebHDFS answered {response.status} {response.reason}"}
        raise _ERRORS.get(remote["exception"], OSError)(str(remote["message"]).partition("\n")[0])


class _RemoteFile(io.RawIOBase):
    """Reads on from one response until a seek, in stretches that grow while the reading stays sequential."""

    def __init__(self, client: WebHdfs, path: str, size: int) -> None:
        self._client, self._path, self._size = client, path, size
        self._position = self._response_at = self._response_end = self._stretch = 0
        self._response: http.client.HTTPResponse | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        sequential = self._position == self._response_at
        if not (self._response and sequential and self._position < self._response_end):
            if self._response:
                self._response.close()
            self._stretch = max(len(buffer), 1 << 20, 4 * self._stretch if sequential else 0)
            self._response_end = min(self._size, self._position + self._stretch)
            self._response = self._client.read(self._path, self._position, self._response_end - self._position)
        count = self._response.readinto(buffer)
        if not count:
            raise ConnectionError(f"WebHDFS stopped sending {self._path} at byte {self._position}")
        self._position = self._response_at = self._position + count
        return count

    def close(self) -> None:
        if self._response:
            self._response.close()
        super().close()
