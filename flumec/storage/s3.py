"""S3 as a file system. A folder is a prefix that has objects, and a part file is seen once its run has committed."""

from __future__ import annotations

import fnmatch
import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

from flumec.runtime.errors import UsageError
from flumec.runtime.ranged_file import open_ranges
from flumec.storage.base import Entry, FileSystem, copy_each

MARKER = "_SUCCESS"
MARKER_VERSION = 1
RETRIES = {"mode": "standard", "max_attempts": 8}
_PART = re.compile(r"part-\d+-flumec-([0-9a-f-]+)(\..*)?")
_DELETES_AT_ONCE = 1000
_ERRORS: dict[str, type[OSError]] = {
    "404": FileNotFoundError,
    "NoSuchKey": FileNotFoundError,
    "PreconditionFailed": FileExistsError,
    "ConditionalRequestConflict": FileExistsError,
}


def connect(session: Any = None) -> S3FileSystem:
    try:
        import boto3
        from botocore.config import Config
    except ImportError:
        raise UsageError("s3:// paths need boto3: pip install 'flumec[emr]'") from None
    with _as_os_error("S3"):
        return S3FileSystem((session or boto3.Session()).client("s3", config=Config(retries=RETRIES)))


def run_of(path: str) -> str | None:
    """The run that published a part file."""
    return part[1] if (part := _PART.fullmatch(path.rpartition("/")[2])) else None


def committed_runs(marker: tuple[bytes, str] | None) -> list[str]:
    """Another program's marker names none."""
    if not (marker and marker[0].startswith(b'{"flumec"')):
        return []
    stored = json.loads(marker[0])
    if stored["flumec"] > MARKER_VERSION:
        raise UsageError("a newer flumec wrote this output on S3. Upgrade to use it")
    return list(stored["runs"])


def _address(path: str) -> dict[str, str]:
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    try:
        yield
    except NoCredentialsError:
        raise UsageError(f"{path} needs AWS credentials. Run `aws configure`, or set AWS_PROFILE") from None
    except ClientError as error:
        raise _ERRORS.get(error.response["Error"].get("Code"), OSError)(f"{path}: {error}") from None
    except (BotoCoreError, Boto3Error) as error:
        raise OSError(f"{path}: {error}") from None


def _matches(names: list[str], patterns: list[str]) -> bool:
    if not patterns:
        return not names
    if patterns[0] == "**":
        return any(_matches(names[skipped:], patterns[1:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatch.fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


class S3FileSystem(FileSystem):
    def __init__(self, client: Any) -> None:
        self._client, self._process = client, os.getpid()

    @property
    def client(self) -> Any:
        if self._process != os.getpid():  # a forked sample must not speak on the driver's connections
            self._process = os.getpid()
            self._client.close()
        return self._client

    def listing(self, prefix: str) -> list[Entry]:
        """Every object whose path starts with `prefix`, committed or not."""
        bucket, key = _address(prefix).values()
        with _as_os_error(prefix):
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key)
            found = [each for page in pages for each in page.get("Contents", ())]
        return [Entry(f"s3://{bucket}/{o['Key']}", o["Size"], o["LastModified"].timestamp()) for o in found]

    def marker(self, output: str) -> tuple[bytes, str] | None:
        """The content and the ETag of an output's `_SUCCESS`."""
        try:
            with _as_os_error(output):
                found = self.client.get_object(**_address(f"{output}/{MARKER}"))
                return found["Body"].read(), found["ETag"]
        except FileNotFoundError:
            return None

    def replace_marker(self, output: str, content: bytes, etag: str | None) -> None:
        """Raises `FileExistsError` unless the marker is still the one with `etag`, or still absent."""
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with _as_os_error(output):
            self.client.put_object(**_address(f"{output}/{MARKER}"), Body=content, **condition)

    def _committed(self, entries: list[Entry]) -> list[Entry]:
        markers = cache(self.marker)

        def is_seen(path: str) -> bool:
            """The nearest marker decides. `key=value` folders may lie inside the output, or be part of its name."""
            folder, run = path.rpartition("/")[0], run_of(path)
            while run and not markers(folder) and "=" in folder.rpartition("/")[2]:
                folder = folder.rpartition("/")[0]
            return not run or run in committed_runs(markers(folder))

        return [entry for entry in entries if not entry.path.endswith(("/", "$folder$")) and is_seen(entry.path)]

    def stat(self, path: str) -> Entry | None:
        bucket, key = _address(path).values()
        with _as_os_error(path):
            first = self.client.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1).get("Contents")
            if first and first[0]["Key"] == key:
                return Entry(path, first[0]["Size"], first[0]["LastModified"].timestamp())
            below = not key or self.client.list_objects_v2(Bucket=bucket, Prefix=f"{key}/", MaxKeys=1)["KeyCount"]
        return Entry(path, 0, is_folder=True) if below else None

    def walk(self, folder: str) -> list[Entry]:
        return self._committed(self.listing(f"{folder}/"))

    def glob(self, pattern: str) -> list[Entry]:
        patterns, found = pattern.split("/"), {}
        if glob.has_magic(patterns[2]):
            raise OSError("a bucket's name cannot have wildcards")
        for entry in self._committed(self.listing(re.split(r"[*?\[]", pattern)[0])):
            names = entry.path.split("/")
            depth = next((n for n in range(4, len(names) + 1) if _matches(names[:n], patterns)), 0)
            if depth:
                path = "/".join(names[:depth])
                found[path] = entry if path == entry.path else Entry(path, 0, is_folder=True)
        return list(found.values())

    def open(self, path: str) -> IO[bytes]:
        def read(offset: int, length: int) -> Any:
            with _as_os_error(path):
                span = f"bytes={offset}-{offset + length - 1}"
                return self.client.get_object(**_address(path), Range=span, IfMatch=head["ETag"])["Body"]

        with _as_os_error(path):
            head = self.client.head_object(**_address(path))
        return open_ranges(read, path, head["ContentLength"])

    def write(self, path: str, data: bytes) -> None:
        with _as_os_error(path):
            self.client.put_object(**_address(path), Body=data)

    def copy(self, copies: Sequence[tuple[str, str]]) -> None:
        """Inside S3, with no data through this machine."""

        def copy(source: str, target: str) -> None:
            with _as_os_error(source):
                self.client.copy(_address(source), *_address(target).values())

        copy_each(copy, copies)

    def move(self, moves: Sequence[tuple[str, str]]) -> None:
        """Of files only, and not atomic."""
        self.copy(moves)
        self.delete_objects([source for source, _ in moves])

    def delete(self, path: str) -> None:
        self.delete_objects([e.path for e in self.listing(path) if e.path == path or e.path.startswith(f"{path}/")])

    def delete_objects(self, paths: Sequence[str]) -> None:
        """All in one bucket."""
        for start in range(0, len(paths), _DELETES_AT_ONCE):
            keys = [{"Key": _address(path)["Key"]} for path in paths[start : start + _DELETES_AT_ONCE]]
            with _as_os_error(paths[start]):
                answer = self.client.delete_objects(Bucket=_address(paths[0])["Bucket"], Delete={"Objects": keys})
            for refused in answer.get("Errors", ()):
                raise OSError(f"cannot delete {refused['Key']}: {refused['Message']}")

    def download(self, copies: Sequence[tuple[str, str]]) -> None:
        def copy(source: str, target: str) -> None:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with _as_os_error(source):
                self.client.download_file(*_address(source).values(), target)

        copy_each(copy, copies)

    def upload(self, copies: Sequence[tuple[str, str]]) -> None:
        def copy(source: str, target: str) -> None:
            with _as_os_error(target):
                self.client.upload_file(source, *_address(target).values())

        copy_each(copy, copies)
