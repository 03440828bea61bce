"""These commands read the history. They import what they need when called, so that `--help` is quick."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from flumec.runtime.errors import RunError, UsageError

app = typer.Typer(rich_markup_mode=None)

_RUN_HELP = "A run's id, its start or end, or `last`."
Run = Annotated[str, Argument(metavar="RUN", help=_RUN_HELP)]


def print_text(text: str) -> None:
    from flumec.report.text import encodable

    print(encodable(text, sys.stdout.encoding or "utf-8"), flush=True)


@app.command()
def history(
    program: Annotated[str | None, Argument(metavar="[PROGRAM]", help="Only its runs, and its versions.")] = None,
    limit: Annotated[int, Option("-n", "--limit", min=0, help="How many runs to list. 0 lists all.")] = 20,
    status: Annotated[str | None, Option(help="Only running, succeeded, failed, interrupted or killed.")] = None,
) -> None:
    """List past runs, latest first."""
    from flumec.history import reading
    from flumec.history.versions import version_trees
    from flumec.report.history_text import run_list, version_tree

    with reading.opened() as store:
        programs = reading.find_program(store, program) if program else None
        ids = reading.run_ids(store, programs, status)
        runs = [reading.PastRun(store, run) for run in ids[: limit or None]]
        print_text(run_list(runs, by_version=bool(programs)) if runs else "no run is recorded")
        if len(runs) < len(ids):
            print_text(f"and {len(ids) - len(runs):,} older, which --limit 0 lists")
        if programs:
            print_text("\nVersions, each below the one that ran before it")
            print_text(version_tree(version_trees(store, programs)))


@app.command()
def show(
    run: Run = "last",
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    after: Annotated[str | None, Option(metavar="PASS", help="Show the stored plan as this pass left it.")] = None,
) -> None:
    """Show what a run was given, and what it did."""
    from flumec.history import reading
    from flumec.report import history_text, text

    with reading.opened() as store:
        past = reading.find_run(store, run)
        if after is None:
            return print_text(json.dumps(past.to_dict(), indent=1) if as_json else history_text.run_details(past))
        if not past.passes:
            raise UsageError(f"the run {past.id} was of a compiled program, so it has no passes")
        if (name := after.replace("-", "_")) not in past.passes:
            raise UsageError(f"this run had no pass {after!r}. Its passes were, in order: {', '.join(past.passes)}")
        if not (plans := past.plans_after(name)):
            raise UsageError("this program was too large for its plan to be stored after each pass")
        return print_text(json.dumps(plans, indent=1) if as_json else "\n\n".join(map(text.render, plans)))


@app.command()
def diff(
    a: Annotated[str, Argument(metavar="A", help=_RUN_HELP)], b: Annotated[str, Argument(metavar="B", help="Another.")]
) -> None:
    """Compare two runs: code, parameters, inputs, plan, bytes and time."""
    from flumec.history import reading
    from flumec.report import run_diff

    with reading.opened() as store:
        print_text(run_diff.diff(reading.find_run(store, a), reading.find_run(store, b)))


@app.command()
def lineage(
    path: Annotated[str, Argument(metavar="PATH", help="An output, a file in one, or a folder above some.")],
) -> None:
    """Show which runs wrote a path, from which inputs, and which runs wrote those."""
    from flumec.history import reading
    from flumec.history.lineage import trace
    from flumec.report.history_text import lineage_tree

    with reading.opened() as store:
        print_text(lineage_tree(trace(store, path)))


@app.command()
def report(
    run: Run = "last",
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE.html", help="The file to write.  [default: RUN.html]")
    ] = None,
) -> None:
    """Write a run's plans, bytes, tasks and code as one page that works offline."""
    from flumec.history import reading
    from flumec.report.pages import run_page

    if output and (output.is_dir() or not output.absolute().parent.is_dir()):
        raise UsageError(f"the report needs a file name in a folder that exists, not {output}")
    with reading.opened() as store:
        past = reading.find_run(store, run)
        output = output or Path(f"{past.id}.html")
        output.write_text(run_page(past), encoding="ascii")
    print_text(f"wrote {output}")


@app.command()
def ui(port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8642) -> None:
    """Serve the history and the running jobs on 127.0.0.1, until Ctrl-C."""
    from flumec.report.server import Server

    with Server(port) as server, suppress(KeyboardInterrupt):
        print_text(server.url)
        server.serve_forever()


@app.command()
def gc(
    older_than: Annotated[float, Option(metavar="DAYS", min=0, help="Only runs that ended this long ago.")] = 0,
    records: Annotated[bool, Option("--records", help="Also drop those runs from the history.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would go, and change nothing.")] = False,
) -> None:
    """Free the folders that runs kept for --resume, --reuse or --keep-temp."""
    from flumec.history import reading
    from flumec.history.cleaning import collect
    from flumec.report.wording import counted
    from flumec.units import show_bytes

    free, drop = ("would free", "would drop") if dry_run else ("freed", "dropped")
    sizes: list[int] = []
    dropped = unreachable = 0
    with reading.opened(writable=not dry_run) as store:
        for each in collect(store, older_than_days=older_than, records=records, dry_run=dry_run):
            for folder, size in each.freed.items():
                print_text(f"{each.run}: {free} {folder} ({show_bytes(size)})")
            for folder, why in each.unreachable.items():
                print_text(f"{each.run}: cannot free {folder}: {why}")
            if each.spared:
                print_text(f"{each.run}: kept, as {each.spared}")
            sizes += each.freed.values()
            dropped, unreachable = dropped + each.dropped, unreachable + len(each.unreachable)
    records_said = f", and {drop} {counted(dropped, 'record')}" if records else ""
    print_text(f"{free} {show_bytes(sum(sizes))} in {counted(len(sizes), 'folder')}{records_said}")
    if unreachable:
        raise RunError(f"{counted(unreachable, 'folder')} could not be freed. The next `flumec gc` tries again")
