"""Show a run, and the list of runs, as HTML. A saved page has no scripts, fonts or anything else to fetch."""

from __future__ import annotations

import keyword
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import urlencode

from flumec.history.entries import shown_channels, shown_estimates, shown_totals, steps_of
from flumec.history.reading import STATUSES, PastRun
from flumec.report import balance, history_text, markup, run_diff, wording
from flumec.report.description import Description, PlanItem
from flumec.report.run_text import place_notes
from flumec.report.timeline import Timeline
from flumec.report.wording import counted
from flumec.runtime.errors import one_line
from flumec.storage.paths import shorten
from flumec.units import show_bytes

_NOTHING_FETCHED = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'"
_SAVED_POLICY = f"{_NOTHING_FETCHED}; form-action 'none'"
SERVED_POLICY = f"{_NOTHING_FETCHED}; script-src 'self'; connect-src 'self'; form-action 'self'"
_REFRESH_SECONDS = 1
_PIECE = re.compile(
    r"(?P<comment>#.*)"
    r'''|(?P<string>"""[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')'''
    rf"|(?P<keyword>\b(?:{'|'.join(keyword.kwlist)})\b)"
)


def _render(template: str, *, served: bool = True, **context: Any) -> str:
    helpers: dict[str, Any] = {
        each.__name__: each for each in (counted, one_line, shorten, show_bytes, os.path.basename)
    }
    helpers |= {each.__name__: each for each in (shown_channels, shown_estimates, shown_totals)}
    policy = SERVED_POLICY if served else _SAVED_POLICY
    return markup.fill(template, {**helpers, "wording": wording, "policy": policy, "served": served, **context})


def run_page(run: PastRun, *, served: bool = False) -> str:
    """A served page links to the history, and updates itself while its run is going."""
    rounds, balances = run.rounds, balance.balances(run.rounds)
    figures = [shown([entry]) for entry in rounds for shown in (shown_totals, shown_estimates)]
    return _render(
        "run.html.j2",
        run=run,
        report=run.report,
        served=served,
        refresh=_REFRESH_SECONDS if served and run.status == "running" else None,
        largest={name: max([1, *(each[name] for each in figures)]) for name in wording.FIGURE_NAMES},
        steps=steps_of(rounds),
        settings=history_text.settings(run),
        place_notes=place_notes(run.report),
        timeline=Timeline(rounds),
        balances=balance.most_uneven(balances),
        balanced_rounds=len(balances),
        logical=_logical(run),
        picture=partial(markup.svg, captions=False),
        pieces=_pieces,
    )


def history_page(
    runs: list[PastRun], live: list[PastRun], programs: list[str], *, chosen: dict[str, str], older: int | None
) -> str:
    """`chosen` has the filters in force, and `older` the number of the next page, if there is one."""
    link = older and f"/page/{older}?{urlencode(chosen)}".removesuffix("?")
    filters: dict[str, Any] = {"programs": programs, "statuses": STATUSES, "chosen": chosen}
    return _render("history.html.j2", runs=runs, live=live, older=link, refresh=2 * _REFRESH_SECONDS, **filters)


def comparison_page(a: PastRun, b: PastRun) -> str:
    found = {"differences": run_diff.differences(a, b), "figures": run_diff.figures(a, b)}
    return _render("compare.html.j2", served=True, pair={"A": a, "B": b}, refresh=None, **found)


def _logical(run: PastRun) -> list[Description]:
    """The first pass comes before sizes are known, so each step borrows the estimate that a later pass gave it."""
    plans = run.plans_after(run.passes[0]) if run.passes else []
    for plan, sized in zip(plans, run.plans_after("estimate_sizes"), strict=False):
        estimated = _by_label(sized)
        for label, items in _by_label(plan).items():
            if len(items) == len(estimated[label]):  # otherwise passes have copied or merged them
                for item, known in zip(items, estimated[label], strict=True):
                    item["bytes"], item["origin"] = known["bytes"], known["origin"]
    return plans


def _by_label(plan: Description) -> defaultdict[tuple[str, str], list[PlanItem]]:
    found: defaultdict[tuple[str, str], list[PlanItem]] = defaultdict(list)
    for item in plan["graph"]:
        found[item["type"], item["label"]].append(item)
    return found


def _pieces(code: str) -> Iterator[tuple[str | None, str]]:
    """Split Python into pieces to colour. The template escapes each."""
    end = 0
    for match in _PIECE.finditer(code):
        yield None, code[end : match.start()]
        yield match.lastgroup, match.group()
        end = match.end()
    yield None, code[end:]
