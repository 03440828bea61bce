"""The manual's examples run, its commands exist, and its links lead somewhere."""

import inspect
import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer.main
from programs import SAMPLES, write
from typer.testing import CliRunner

import flumec
from flumec.cli.main import app

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, SAMPLES / "README.md"]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z0-9-]*")

INPUTS = {
    "books/one.txt": "to be or not to be\n",
    "edges": "a b\nb a\nb c\nc a\n",
    "logs/day-1.jsonl": '{"path": "/"}\n{"path": "/docs"}\n{"path": "/"}\n',
    "orders/march.csv": "amount;day\n1,50;01.03.2024\n",
}
SALES = {"store": ["a", "a", "b"], "units": [20, 1, 30], "paid": [5, 0, 7], "year": [2023, 2024, 2024]}
SHOP = """
    CREATE TABLE orders AS SELECT 'Ada' AS customer, 'tea' AS item, 250 AS cents;
    CREATE TABLE totals (customer, cents);
    CREATE TABLE staged (batch, customer, cents);
"""
ARGUMENTS = {"input": "books", "output": "out"}


def name_of(page):
    return str(page.relative_to(ROOT))


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return FENCE.sub("", text_of(page))


def blocks_of(page, language):
    """Each block, padded so that a traceback gives its line in the page."""
    text = text_of(page)
    for match in FENCE.finditer(text):
        if match[1] == language:
            above = text.count("\n", 0, match.start(2))
            yield above + 1, "\n" * above + inspect.cleandoc("\n" + match[2])


EXAMPLES = [
    pytest.param(page, source, id=f"{page.name}:{line}")
    for page in MANUAL
    for line, source in blocks_of(page, "python")
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in INPUTS.items():
        write(tmp_path / name, text)
    pq.write_table(pa.table(SALES), tmp_path / "sales")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript(SHOP)
    (tmp_path / "samples").symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("page", "source"), EXAMPLES)
def test_an_example_runs(page, source, p, folder):
    names = {"__name__": "example", "flumec": flumec, "p": p}
    exec(compile(source, str(page), "exec"), names)

    p, options = names["p"], {"quiet": True, "cores": 1, "sample": False}
    if tests := [value for name, value in names.items() if name.startswith("test_")]:
        for test in tests:
            test()
        return
    if "p.run(" in source:
        return
    if build := names.get("build"):
        parameters = inspect.signature(build).parameters
        build(p, **{name: value for name, value in ARGUMENTS.items() if name in parameters})
    if "POLICY" in names:
        p.read_text("books").count().write_jsonl("out")
        options["policy"] = names["POLICY"]
    if "read_epochs" in source:
        options["state"] = folder / "state"
    # A collection that nothing uses would never be computed.
    unused = [] if p._roots() else [v.collect() for v in names.values() if isinstance(v, flumec.PCollection)]
    assert p.run(**options).report["totals"]["output_written"] > 0
    assert all(elements.value for elements in unused)


def gist(line):
    """A line of output without its padding and its sizes, which depend on the versions of libraries."""
    return " ".join(re.sub(r"[\d.]+ k?B\b", "SIZE", line).split())


def test_the_output_shown_for_compiled_functions_is_what_the_commands_print(folder):
    page = ROOT / "docs/compiled-functions.md"
    names = re.findall(r"Save this as `(.+?)`", text_of(page))
    for name, (_, source) in zip(names, blocks_of(page, "python"), strict=True):
        (folder / name).write_text(source.lstrip())
    shown = [line for _, block in blocks_of(page, "console") for line in block.strip().splitlines()]
    assert len(shown) > 20
    for line in shown:
        if line.startswith("$ cat "):
            printed = text_of(folder / line.split()[-1])
        elif line.startswith("$ flumec "):
            result = CliRunner().invoke(app, line.split()[2:])
            assert result.exit_code == 0, result.output
            printed = result.stdout
        else:
            assert gist(line) in map(gist, printed.splitlines())


@pytest.mark.parametrize("name", ["architecture.md", "extending.md"])
def test_a_page_on_the_code_names_only_paths_that_exist(name):
    paths = re.findall(r"`(\w+/[a-z_/.]*)`", prose_of(ROOT / "docs" / name))
    homes = [ROOT, ROOT / "flumec", ROOT / "flumec/planner", ROOT / "flumec/runtime"]
    assert paths
    assert [path for path in paths if not any((home / path).exists() for home in homes)] == []


def test_the_manual_lists_the_passes_in_their_order(p):
    p.create([1]).count().collect()
    with pytest.raises(flumec.UsageError, match="in order: ") as error:
        p.plan(after="none")
    section = text_of(ROOT / "docs/planning.md").partition("\n## Passes\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.+?) \|", section, re.MULTILINE)
    assert re.findall(r"\w+", " ".join(cells)) == str(error.value).partition("in order: ")[2].split(", ")


def commands_under(command, words):
    spellings = [name for option in command.params for name in (*option.opts, *option.secondary_opts)]
    yield words, {name for name in spellings if name.startswith("-")}
    for name, child in getattr(command, "commands", {}).items():
        yield from commands_under(child, (*words, name))


COMMANDS = dict(commands_under(typer.main.get_command(app), ("flumec",)))
GROUPS = {words[:-1] for words in COMMANDS}


def calls_in(page):
    """The words of each `flumec ...` in a shell block, or in code within a sentence."""
    lines = [line for _, block in blocks_of(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    for line in [*lines, *re.findall(r"`(flumec [^`]+)`", prose_of(page))]:
        for call in re.findall(r"(?:^|[(|;&])\s*(?:[A-Z_]+=\S+ +)*(?:\S*/)?(flumec\s[^)|;&>]*)", line):
            yield shlex.split(call, comments=True)


def unknown_in(call):
    command, rest = ("flumec",), call[1:]
    while command in GROUPS and rest and rest[0] != "..." and not rest[0].startswith("-"):
        command, rest = (*command, rest[0]), rest[1:]
    if command not in COMMANDS:
        return [command[-1]]
    flags = [match[0] for word in rest if (match := FLAG.match(word.lstrip("[")))]
    return [flag for flag in flags if flag not in {*COMMANDS[command], "--help"}]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_page_uses_only_commands_and_flags_that_exist(page):
    assert {shlex.join(call): unknown for call in calls_in(page) if (unknown := unknown_in(call))} == {}


def test_every_command_and_flag_is_in_the_manual():
    manual = "\n".join(map(text_of, MANUAL))
    assert [words for words in COMMANDS if not re.search(rf"{' '.join(words)}\b", manual)] == []
    assert set().union(*COMMANDS.values()) - set(FLAG.findall(manual)) == set()


def anchors_of(page):
    """As GitHub makes them: lower case, no punctuation, and a number after a repeat."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    slugs = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{slug}-{n}" if (n := slugs[:index].count(slug)) else slug for index, slug in enumerate(slugs)}


def broken_links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        if not re.match(r"[a-z]+:", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors_of(target)):
                yield link


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_page_links_only_to_what_exists(page):
    assert list(broken_links(page)) == []


def test_the_checks_see_the_faults_of_a_page(tmp_path):
    text = """
        # A `page`, here

        [good](#a-page-here) [bad](#elsewhere) [`gone`](gone.md) `flumec ui [--prot 1]`

        ```sh
        flumec run a.py -r local \\
            --fast  # --slow
        eval "$(flumec cluster exports)"
        ```

        ```python
        print(1)
        ```
    """
    page = write(tmp_path / "page.md", text)
    assert list(broken_links(page)) == ["#elsewhere", "gone.md"]
    assert list(map(unknown_in, calls_in(page))) == [["--fast"], ["exports"], ["--prot"]]
    assert list(blocks_of(page, "python")) == [(12, "\n" * 11 + "print(1)")]
