"""Before a program is planned, this step connects its inputs to a run's storage and looks at them."""

from __future__ import annotations

from collections.abc import Callable, Container
from contextlib import suppress

from flumec.driver.commit.recovery import recover
from flumec.graph.nodes import Node, Read, Sink
from flumec.graph.walk import all_nodes, in_order
from flumec.runtime.errors import UsageError
from flumec.runtime.formats.placed import innermost
from flumec.runtime.partitions import folder_texts
from flumec.storage.paths import SOURCE, scheme
from flumec.storage.storage import Storage


def recover_paths(roots: tuple[Node, ...], storage: Storage, note: Callable[[str], None]) -> None:
    """Settle the commits that killed runs have left in a program's inputs and outputs."""
    inputs = [path for node in in_order(roots) if isinstance(node, Read) for path in node.paths]
    outputs = [root.path for root in roots if isinstance(root, Sink)]
    recover([path for path in inputs if scheme(path) != SOURCE], outputs, storage, note)


def informed(roots: tuple[Node, ...], storage: Storage, skip: Container[str] = ()) -> tuple[Node, ...]:
    """Return the program with what its inputs tell. `skip` has input paths that are not to be looked at."""
    for node in all_nodes(roots):
        if isinstance(node, Read) and node.lister:
            storage.attach({node.paths[0]: node.lister})
    if not any(isinstance(node, Read) and innermost(node.format).reads_batches for node in all_nodes(roots)):
        return roots
    from flumec.driver.input_schemas import with_schemas  # it is slow to import

    return with_schemas(roots, storage, skip)


def warn_of_partitions(roots: tuple[Node, ...], storage: Storage, note: Callable[[str], None]) -> None:
    """Name the option where a reader of dicts would drop the columns that folders hold."""
    for node in all_nodes(roots):
        if isinstance(node, Read) and node.may_lack_partitions:
            with suppress(UsageError):  # the planner reports a missing input
                folders = {entry.path.rpartition("/")[0] for entry in storage.inputs(node.paths)}
                if keys := sorted({key for folder in folders for key in folder_texts(f"{folder}/", node.paths)}):
                    note(
                        f"warning: {node.label} reads folders named by {', '.join(keys)}. Pass partitions=True to have "
                        "those as columns, or partitions=False to go without this warning"
                    )
