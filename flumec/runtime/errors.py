"""Defines the errors that users see."""

from __future__ import annotations

import os
import re
import reprlib
import traceback
from typing import Any

_THIS_FILE = (__file__, (lambda: None).__code__.co_filename)
"""On a node, modules come from an archive, and their code keeps the name under which it was compiled."""
_PACKAGE = tuple(os.path.dirname(os.path.dirname(name)) + os.sep for name in _THIS_FILE)
_SAMPLES = tuple(f"{folder}samples{os.sep}" for folder in _PACKAGE)
NO_RECORD: Any = object()
_LONGEST_INTEGER_BITS = 2000
"""Python can be set to refuse the decimal form of any longer one."""
_PART_OF_WRITING = "\u200c\u200d\u3000"
"""Python calls these unprintable: the joiners of Persian and of emoji, and the space of Chinese and Japanese."""
_ESCAPED_WRITING = re.compile(r"\\\\|\\u(200[cd]|3000)")


class FlumecError(Exception):
    """This is a failure whose message is complete, so that no traceback of flumec's own is needed."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of its own."""
        return f"{type(self).__name__}: {self}".splitlines()


class UsageError(FlumecError):
    """A call was wrong, and that was found before any job ran."""


class RunError(FlumecError):
    """A run started and failed."""


class TaskError(RunError):
    """The user's code or data failed, and another attempt would only repeat that."""


def is_own_file(filename: str) -> bool:
    return filename.startswith(_PACKAGE) and not filename.startswith(_SAMPLES)


class _Shortener(reprlib.Repr):
    def repr_SpilledValues(self, values: Any, level: int) -> str:  # noqa: N802 - reprlib finds it by the type's name
        return f"<{len(values)} values on disk>"

    def repr_int(self, number: int, level: int) -> str:
        if number.bit_length() > _LONGEST_INTEGER_BITS:
            return f"<an integer of {number.bit_length()} bits>"
        return super().repr_int(number, level)


def show_record(record: Any) -> str:
    shortener = _Shortener()
    shortener.maxstring = shortener.maxother = 300
    shortener.maxlist = shortener.maxtuple = shortener.maxdict = shortener.maxset = 20
    text = shortener.repr(record)[:2000]
    return _ESCAPED_WRITING.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[0], text)


def one_line(text: str) -> str:
    """Return `text` with line breaks and other control characters spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in _PART_OF_WRITING else ascii(char)[1:-1] for char in text)


def _drop_own_context(details: traceback.TracebackException) -> None:
    """Python takes a batch over while flumec handles a kernel's failure, which is nothing to the user."""
    context = details.__context__
    if context and context.stack and is_own_file(context.stack[0].filename):
        details.__context__ = None
    for earlier in filter(None, (details.__cause__, details.__context__)):
        _drop_own_context(earlier)


def step_failure(step: str, error: BaseException, record: Any = NO_RECORD, hidden: str = "") -> TaskError:
    """Describe `error` by the step, the record and the user's part of the traceback, which omits the file `hidden`."""
    try:
        reason = str(error)
    except ValueError:  # it holds a huge integer, as a KeyError may
        reason = ", ".join(map(show_record, error.args))
    lines = [f"{step} failed: {type(error).__name__}: {reason}"]
    if record is not NO_RECORD:
        lines.append(f"record: {show_record(record)}")
    details = traceback.TracebackException.from_exception(error)
    details.stack[:] = [f for f in details.stack if not is_own_file(f.filename) and f.filename != hidden]
    _drop_own_context(details)
    if details.stack:
        lines.append("".join(details.format()).rstrip())
    elif isinstance(error, TypeError) and isinstance(record, tuple) and "required positional argument" in str(error):
        lines.append("A pair is one argument: take `pair` and unpack it, or use map_values. More come only from side=")
    return TaskError("\n".join(lines)).with_traceback(error.__traceback__)  # a debugger stops at its end
