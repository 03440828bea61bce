"""These commands plan and run programs. They import what they need when called, so that `--help` is quick."""

import os
import sys
from contextlib import nullcontext, redirect_stdout
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer
from typer.core import TyperCommand

from flumec import __version__
from flumec.cli import cluster, history, train
from flumec.cli.flags import pairs, with_options
from flumec.options import Options, Trait
from flumec.runtime.errors import FlumecError, UsageError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(cluster.app, name="cluster")
app.add_typer(history.app)

Program = Annotated[Path, typer.Argument(metavar="PROGRAM", help="A file or a module that defines build(p, ...).")]
Parameters = Annotated[
    list[str] | None, typer.Option("-p", "--param", metavar="NAME=VALUE", help="An argument of build().")
]


class _ProgramCommand(TyperCommand):
    """It points `--output x` to `-p output=x`, where the parser would suggest a flag as distant as `--cut`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # NoSuchOption is click's in some versions of typer, and its own in others
            flag = getattr(error, "option_name", "") if hasattr(error, "possibilities") else ""
            known = [name for parameter in self.get_params(ctx) for name in parameter.opts]
            if not flag.startswith("--") or get_close_matches(flag, known, cutoff=0.8):
                raise
            name = flag[2:].replace("-", "_")
            raise UsageError(
                f"there is no flag {flag}. For a parameter of build(), pass -p {name}=VALUE. --help lists the flags"
            ) from None


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"flumec {__version__}")
        raise typer.Exit


@app.callback()
def flumec(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Compile a program over deferred collections to the fewest MapReduce rounds, and run it."""


def _show_result(stdout: TextIO, result: object) -> None:
    from flumec.driver.commit.afterwards import after_commit

    with after_commit("printing its result"):
        print(result, file=stdout, flush=True)
    for stream in filter(None, (stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and then exit with 120
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@app.command(cls=_ProgramCommand)
@with_options(Trait.PLAN)
def plan(
    program: Annotated[
        Path, typer.Argument(metavar="PROGRAM", help="A file or a module that defines build(p, ...), or a GRAPH.json.")
    ],
    param: Parameters = None,
    format: Annotated[str, typer.Option(help="text, json, dot, svg or html.")] = "text",
    after: Annotated[str | None, typer.Option(metavar="PASS", help="Show the plan as this pass leaves it.")] = None,
    *,
    keywords: dict[str, Any],
) -> None:
    """Show the rounds of a program or of an abstract graph. Writes no output and submits nothing."""
    from flumec.report.view import PlanView, check_format

    check_format(format)
    if program.suffix.lower() != ".json":
        from flumec.cli.program import build_pipeline, locate
        from flumec.driver import commands

        with redirect_stdout(sys.stderr):  # sampling runs the user's code, which may print
            found = locate(program)
            roots = build_pipeline(found, param or [])._roots()
            view = commands.plan(roots, Options.of(keywords), format, after, str(found.file))
    elif param:
        raise UsageError("a graph has no parameters")
    else:
        from flumec.planner.abstract import plan_graph

        options = Options.of(keywords)
        view = PlanView(plan_graph(program, options, after), format, after, abstract=True, source=str(program))
    history.print_text(view.render())


@app.command(cls=_ProgramCommand)
@with_options(Trait.COMPILE)
def compile(
    program: Program,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write.")],
    param: Parameters = None,
    *,
    keywords: dict[str, Any],
) -> None:
    """Write one MRJob class per round, and a manifest, to a folder that `flumec run` takes."""
    from flumec.cli.program import build_pipeline, locate

    build_pipeline(locate(program), param or []).compile(output, **keywords)
    scripts = [*output.glob("round_*.py"), *output.glob("part_*/round_*.py")]
    for script in sorted(scripts, key=lambda path: (len(path.name), path.name)):
        print(script)


@app.command(cls=_ProgramCommand)
@with_options()
def run(program: Program, param: Parameters = None, *, keywords: dict[str, Any]) -> None:
    """Compile and run a program, or run a compiled folder, and report the bytes moved."""
    from flumec.cli.program import build_pipeline, locate
    from flumec.driver import commands
    from flumec.driver.context import Origin, Run

    options, show = Options.of(keywords), partial(_show_result, sys.stdout)
    with redirect_stdout(sys.stderr):  # what the driver runs of the user's code may print
        if not program.is_dir():
            found = locate(program)
            origin = Origin(str(found.file.absolute()), pairs("-p", param or []))
            with Run(origin, options).recording_early_failure() if found.file.is_file() else nullcontext():
                roots = build_pipeline(found, param or [])._roots()
            result = commands.run(roots, options, show=show, origin=origin)
        elif param:
            raise UsageError("a compiled folder has its parameters built in. Compile the program again to change them")
        else:
            result = commands.run_compiled(program, options)
    if not options.watch:
        show(result)


@app.command()
@with_options(Trait.REPLAY)
def replay(
    run: history.Run,
    into: Annotated[str | None, typer.Option(metavar="FOLDER", help="Write the outputs under this folder.")] = None,
    allow_changed_inputs: Annotated[bool, typer.Option("--allow-changed-inputs", help="Use today's files.")] = False,
    *,
    keywords: dict[str, Any],
) -> None:
    """Run a past run's stored program and plan again, whatever its source says today."""
    from flumec.driver.resume.replay import replay

    with redirect_stdout(sys.stderr):
        result = replay(run, into=into, allow_changed_inputs=allow_changed_inputs, **keywords)
    _show_result(sys.stdout, result)


app.command()(train.train_partitioner)


def main() -> None:
    try:
        app(prog_name="flumec")
    except (FlumecError, OSError) as error:
        print(f"flumec: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
