"""Arrow data as bytes. Unlike pyarrow's pickles, these hold only the rows of a slice."""

from __future__ import annotations

from typing import Any


def to_block(data: Any) -> bytes:
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, data.schema) as stream:
        stream.write(data)
    return bytes(sink.getvalue())


def table_from(block: bytes) -> Any:
    import pyarrow as pa

    return pa.ipc.open_stream(block).read_all()


def batch_from(block: bytes) -> Any:
    import pyarrow as pa

    return pa.ipc.open_stream(block).read_next_batch()
