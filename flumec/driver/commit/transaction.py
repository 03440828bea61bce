"""A commit takes five steps.

1. Lock each output, settle what a killed run left there, and stage the new files.
2. Write an intent beside each output, and in an epoch's state. It says how to undo the change.
3. Apply each change. Nothing is destroyed yet.
4. Write the seal, one empty file. This is the commit.
5. Remove the replaced files, the intents and the seal.

Whoever finds an intent and gets its lock undoes the change if there is no seal, and does step 5 if there is one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from flumec.driver.commit.afterwards import after_commit
from flumec.driver.commit.changes import AddRecord, RenameFiles, prepare_change
from flumec.driver.commit.intents import Intent, finish, settle, write_intent
from flumec.driver.commit.places import CommitPlace, PartFiles, part_files
from flumec.driver.commit.staging import Delivery, stage
from flumec.driver.context import Run
from flumec.runtime.errors import FlumecError, RunError, UsageError
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry
from flumec.storage.locks import FolderLock, wait_for_lock
from flumec.storage.paths import scheme, shorten

_BY_REACH = {"s3": 0, "file": 2}
"""The seal goes where the most machines can see it. Hadoop's file systems lie between these."""


@dataclass(frozen=True)
class StateRecord:
    """An epoch adds this file to its state, whose lock the epoch holds."""

    place: CommitPlace
    lock: FolderLock
    name: str
    write: Callable[[], None]


class Transaction:
    def __init__(self, run: Run) -> None:
        self._run, self._storage, self._note = run.id, run.storage, run.progress.note
        self._keep = run.options.reuse
        self._locks: dict[CommitPlace, FolderLock] = {}
        self._intents: dict[CommitPlace, Intent] = {}

    def commit(
        self,
        deliveries: list[Delivery],
        parts: Mapping[int, list[Entry]],
        *,
        before_seal: Callable[[dict[str, PartFiles]], None] | None = None,
        record: StateRecord | None = None,
    ) -> None:
        """Return once all has changed, or raise with nothing changed. `before_seal` gets each output's new files."""
        by_target = {self._storage.of(each.output.path).resolve(each.output.path): each for each in deliveries}
        if not (by_target or record):
            return
        with ExitStack() as held:
            # In one order, so that two runs cannot deadlock.
            outputs = {self._lock(target, held): by_target[target] for target in sorted(by_target, key=_by_reach)}
            places = sorted([*outputs, record.place] if record else outputs, key=lambda place: _by_reach(place.target))
            try:
                coming = {
                    place: self._prepare(each, parts.get(each.output.serial, []), place, places)
                    for place, each in outputs.items()
                }
                if record:
                    self._locks[record.place] = record.lock
                    self._intents[record.place] = Intent(self._run, AddRecord(record.name), places, [])
                self._apply(record)
                if before_seal:
                    before_seal({outputs[place].output.path: self._shown(place, new) for place, new in coming.items()})
                self._check_locks()
                self._seal(places[0])
            except BaseException:
                self._abandon()
                raise
            for place in places:
                with after_commit(f"tidying {shorten(place.control)}"):
                    finish(self._intents[place], place, self._storage)

    def _lock(self, target: str, held: ExitStack) -> CommitPlace:
        """Lock an output, and settle what killed runs have left there.

        Where its hidden folder belongs depends on what the last commit made of it. So all who can take the lock beside
        it first, and decide only then.
        """
        beside, within = CommitPlace.of_output(target), CommitPlace.within(target)
        with _writing(beside):
            if scheme(target) == "file" or beside == within:
                return self._hold(beside, held)
            with suppress(PermissionError):
                self._hold(beside, held)
            if self._storage.of(target).stat(within.intent):
                with ExitStack() as briefly:
                    self._hold(within, briefly)
                del self._locks[within]
            place = CommitPlace.find(target, self._storage)
            return place if place in self._locks else self._hold(place, held)

    def _hold(self, place: CommitPlace, held: ExitStack) -> CommitPlace:
        self._locks[place] = wait_for_lock(self._storage.of(place.control), place.control, self._note)
        held.callback(self._locks[place].release)
        settle(place, self._storage)
        return place

    def _shown(self, place: CommitPlace, staged: PartFiles) -> PartFiles:
        """Return the new files as they now are in the output. An object store's rename gives a file a new time."""
        if not isinstance(self._intents[place].change, RenameFiles):
            return staged
        with _writing(place):
            now = part_files(place.target, self._storage)
        return {name: now.get(f"{place.target}/{name}", before) for name, before in staged.items()}

    def _prepare(
        self, delivery: Delivery, parts: list[Entry], place: CommitPlace, places: list[CommitPlace]
    ) -> PartFiles:
        with _writing(place):
            staged = stage(delivery, parts, place, self._run, self._storage, keep=self._keep)
            change = prepare_change(self._storage.of(place.target), place, self._run, staged)
        known = (pair for some in (staged.added, staged.kept, staged.dropped) for pair in some.items())
        files = [(name, entry.size) for name, entry in known if change.endangers(name)]
        self._intents[place] = Intent(self._run, change, places, files)
        return {name: [entry.size, entry.modified] for name, entry in staged.added.items()}

    def _apply(self, record: StateRecord | None) -> None:
        self._check_locks()
        for place, intent in self._intents.items():
            with _writing(place):
                write_intent(intent, place, self._storage)
        for place, intent in self._intents.items():
            with _writing(place):
                intent.change.apply(self._storage.of(place.target), place, self._run)
        if record:
            with _writing(record.place):
                record.write()

    def _check_locks(self) -> None:
        for place, lock in self._locks.items():
            if not lock.is_held():
                raise RunError(f"this run stalled for so long that another run took over {shorten(place.target)}")

    def _seal(self, place: CommitPlace) -> None:
        system = self._storage.of(place.control)
        with _writing(place):
            try:
                system.write(place.seal(self._run), b"")
            except OSError:
                if not system.stat(place.seal(self._run)):  # a write whose answer is lost may have happened
                    raise

    def _abandon(self) -> None:
        for place, lock in self._locks.items():
            try:
                if lock.is_held():
                    settle(place, self._storage)
            except (OSError, FlumecError) as error:
                self._note(f"warning: the next run that uses {shorten(place.target)} will put it in order: {error}")


def _by_reach(target: str) -> tuple[int, str]:
    return _BY_REACH.get(scheme(target), 1), target


@contextmanager
def _writing(place: CommitPlace) -> Iterator[None]:
    try:
        yield
    except (OSError, UsageError) as error:
        raise RunError(f"cannot write the output {shorten(place.target)}: {error}") from None
