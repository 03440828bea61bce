"""The page of a run, as Chromium shows it, and the server of `flumec ui`."""

import http.client
import random
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from browser import chromium
from past_runs import cli, live_run, run, shown
from programs import write

from flumec.history.entries import TaskEntry
from flumec.report.server import Server
from flumec.report.timeline import Bar, Timeline, pack

MARKUP = """'"></title></svg></pre><img src=absent.png onerror=window.ran=1><script>window.ran=1</script>"""
PROGRAM = f"""
    import flumec

    def check(pair):
        flumec.counter({MARKUP!r}).add()
        return pair

    def last(pair, fails):
        if fails:
            raise ValueError({MARKUP!r})
        return pair

    def build(p, rounds: int = 2, loop: bool = False, fails: bool = False, note: str = ""):
        table = p.read_text("words").map(str.strip, name="<script>").count(name={MARKUP!r}).map(check, name={MARKUP!r})
        again = lambda table: table.map(lambda pair: (pair[0][::-1], pair[1])).combine_per_key(max)
        if loop:
            table = flumec.iterate(table, again, max_iters=rounds)
        for _ in range(0 if loop else rounds - 1):
            table = again(table)
        table.map(lambda pair: last(pair, fails)).write_jsonl("out", "overwrite")
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with chromium(path, tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(autouse=True)
def _program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "words", "ab\nab\ncd\nef\n")
    write(tmp_path / "program.py", PROGRAM)


@pytest.fixture
def server():
    with Server(0) as serving:
        threading.Thread(target=serving.serve_forever, args=(0.01,)).start()
        yield serving
        serving.shutdown()


def open_report(browser, name):
    cli("report", name, "-o", page := Path(f"{name}.html").absolute())
    browser.open(page.as_uri())
    assert browser.requests == [page.as_uri()]


def test_names_are_text_and_nothing_is_fetched(browser):
    open_report(browser, run("program.py", "-p", "fails=true", "-p", f"note={MARKUP}", status=1))
    assert (browser.evaluate("window.ran"), browser.each("script, img")) == (None, [])
    for section in ("#plan", "#logical"):
        assert "<script>" in browser.each(f"{section} svg text")
    for section in ("#error", "#rounds", "#counters", "#plan", "#code", "#record"):
        assert MARKUP in browser.each(section)[0]
    assert browser.each("#rounds summary b") == ["1"]
    assert len(set(browser.each("#logical g > path[stroke-width]", "e.getAttribute('stroke-width')"))) > 2


@pytest.mark.parametrize("loop", [False, True])
def test_thirty_rounds_stay_readable(browser, loop):
    name = run("program.py", "-p", "rounds=30", "-p", f"loop={loop}", "--reducers", 2)
    rounds = shown(name)["report"]["rounds"]
    open_report(browser, name)
    names = browser.each("#rounds summary b")
    assert len(set(names)) == len(rounds) >= 30
    assert any(each.endswith("#30") for each in names) == loop
    assert len(browser.each("#balance .columns")) == sum(bool(entry["reducers"]) for entry in rounds)
    assert len(browser.each(".host .lane i")) == sum(len(entry["tasks"]) for entry in rounds)
    assert min(browser.each(".lane i", "e.offsetWidth")) >= 2
    assert not any(browser.each("html, section, summary.job, .figure > *", "e.scrollWidth > e.clientWidth + 2"))
    assert min(browser.each("figure svg", "e.clientWidth / e.viewBox.baseVal.width")) > 0.6
    assert browser.evaluate("document.documentElement.scrollHeight") < 5500


def test_reused_rounds_and_the_plan_of_a_replay(browser):
    first = run("program.py", "--reuse")
    open_report(browser, run("program.py", "--reuse"))
    assert browser.each("#reused td") == [first, "1, 2"]
    open_report(browser, run("program.py", "--reuse", "-p", "fails=true", status=1))
    assert browser.each("#reused td") == [first, "1"]
    cli("replay", first, "-q")
    open_report(browser, "last")
    assert "Round 2" in browser.each("#plan svg text")


def test_hadoops_attempts_and_samples_share_the_time_axis(browser):
    entry = shown(run("program.py"))["report"]["rounds"][0]
    spans = [("a", 0, 50, "FAILED"), ("a", 25, 75, "SUCCEEDED"), ("b", 75, 100, "SUCCEEDED"), ("b", 10, 20, "KILLED")]
    attempts = [
        {
            "kind": "map",
            "attempt": f"m{start}",
            "host": host,
            "started": 1000 + start,
            "ended": 1000 + end,
            "state": state,
        }
        for host, start, end, state in spans
    ]
    totals = {"memory_total_mb": 4096, "vcores_total": 8, "vcores": 4}
    samples = [
        {"time": 1000, "memory_mb": 1024, "cpu": None, **totals},
        {"time": 1050, "memory_mb": 0, "cpu": 2, **totals},
    ]
    entry |= {"started": 1000, "seconds": 100, "hadoop": {"attempts": attempts, "samples": samples}}
    with live_run("yarn") as record:
        record.event("committed", {"round": entry, "result": {"summaries": []}})
        record.save()
    open_report(browser, "yarn")
    lanes = "[...e.querySelectorAll('.lane')].map(lane => [...lane.children].map(i => i.className + i.style.left))"
    assert browser.each(".host", lanes) == [[["failed0%"], ["map25%"]], [["killed10%", "map75%"]]]
    boxes = browser.each(".gauge path", "(box => [box.x, box.width, box.height])(e.getBBox())")
    assert boxes == [[0, 100, 50], [50, 50, 25], [0, 100, 25]]
    assert "killed" in browser.each("#error h2")[0]


def test_there_are_as_many_lanes_as_tasks_overlap():
    rng = random.Random(1)
    bars = [Bar(start := rng.randrange(100), start + rng.randint(1, 20), "map", "") for _ in range(200)]
    lanes = pack(bars)
    assert len(lanes) == max(sum(bar.started <= time < bar.ended for bar in bars) for time in range(100))
    assert sum(map(len, lanes)) == len(bars)
    assert all(a.ended <= b.started for lane in lanes for a, b in pairwise(lane))


def test_a_crowd_of_tasks_is_drawn_merged():
    tasks = [TaskEntry("map", str(n), "a", started=n, ended=n + 0.9, records=1) for n in range(1, 6001)]
    ((bar,),) = Timeline([SimpleNamespace(title="1", started=1, seconds=6000, tasks=tasks, hadoop={})]).hosts["a"]
    assert (bar.started, bar.ended, bar.count) == (1, 6000.9, 6000)


def test_ui_follows_a_running_job(browser, server):
    done = run("program.py")
    with live_run("going") as record:
        record.event("submitted", {"name": "round_1"})
        record.save()
        browser.open(server.url)
        assert browser.each("#running td")[-2:] == ["0", "round_1"]
        assert browser.each("#runs a", "e.pathname") == ["/runs/going", f"/runs/{done}"]
        record.event("committed", {"round": shown(done)["report"]["rounds"][0], "result": {"summaries": []}})
        record.event("submitted", {"name": "round_2"})
        record.save()
        browser.open(f"{server.url}runs/going")
        assert browser.each("#running p") == ["Submitted and not yet committed: round_2"]
        assert browser.each("script")
    browser.open(f"{server.url}runs/{done}")
    assert not browser.each("script")


def test_ui_is_read_only_and_for_this_machine(server):
    def status(path="/", method="GET", **headers):
        with closing(http.client.HTTPConnection(*server.server_address)) as connection:
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

    assert server.server_address[0] == "127.0.0.1"
    assert (status(), status(Host="localhost:9000")) == (200, 200)
    assert {status(Host=host) for host in ("example.test", "localhost.example.test", "")} == {403}
    assert (status(method="POST"), status("/runs/absent"), status("/history.db")) == (501, 404, 404)
    assert "Choose another" in cli("ui", "--port", server.server_address[1], status=2)


WAITING = """
    import os, time

    def wait(line):
        while line.startswith("gate") and not os.path.exists(os.path.join(FOLDER, line)):
            time.sleep(0.02)
        return line

    FOLDER = os.getcwd()

    def build(p):
        p.read_text("lines").map(wait, deterministic=False).count().write_jsonl("out")
"""


def until(browser, expression):
    deadline = time.monotonic() + 60
    while not (found := browser.evaluate(expression)):
        assert time.monotonic() < deadline, browser.evaluate("document.body.innerText")
        time.sleep(0.05)
    return found


def test_a_live_run_advances_without_disturbing_its_reader(browser, server, tmp_path):
    write(tmp_path / "waiting.py", WAITING)
    write(tmp_path / "lines", "".join("a long line of words\n" * 200_000 + f"gate{n}\n" for n in (1, 2)))
    records = "Number(document.querySelector('.task.running')?.innerText.split(' ')[1].replaceAll(',', ''))"
    command = [sys.executable, "-m", "flumec", "run", "waiting.py", "-q", "--cores", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as driver:
        try:
            browser.open(server.url)
            name = until(browser, "document.querySelector('#running a')?.innerText")
            browser.resize(900, 400)
            browser.open(f"{server.url}runs/{name}#code")
            before = until(browser, records)
            browser.evaluate("window.kept = document.querySelector('#code summary'); kept.click(); kept.focus()")
            top = browser.evaluate("kept.getBoundingClientRect().top")
            Path("gate1").touch()
            until(browser, f"{records} > 200001")
            assert before <= 200_001
            Path("gate2").touch()
            until(browser, "document.querySelector('h1 .succeeded') !== null")
            assert browser.evaluate("document.activeElement === kept && kept.parentElement.open")
            assert abs(browser.evaluate("kept.getBoundingClientRect().top") - top) < 2
            assert browser.each("#steps .slowest")
        finally:
            browser.resize(1280, 900)
            driver.kill()


def test_the_list_filters_and_compares(browser, server):
    good, bad = run("program.py", "-p", "note=first"), run("program.py", "-p", "fails=true", status=1)
    Path("words").unlink()
    early = run("program.py", status=2)
    browser.open(f"{server.url}?status=failed")
    assert browser.each("#runs a") == [early, bad]
    browser.open(f"{server.url}?program=/absent.py")
    assert browser.each("#runs a") == []
    browser.open(f"{server.url}runs/{early}")
    assert "words" in browser.each("#error pre")[0]
    browser.open(server.url)
    assert browser.each(".parameter") == ["fails=true", "note=first"]
    browser.each(f"[value='{good}'], [value='{bad}'], #runs button", "e.click()")
    assert "first" in until(browser, "document.querySelector('#parameters')?.innerText")


def test_pages_fit_a_narrow_window_and_follow_the_dark_scheme(browser, server):
    first, second = run("program.py"), run("program.py", "-p", "loop=true")
    Path("plan.html").write_text(cli("plan", "program.py", "--format", "html"))
    paths = ["", f"runs/{second}", f"compare?run={first}&run={second}"]
    browser.resize(400, 800)
    browser.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    try:
        for url in [*(server.url + path for path in paths), Path("plan.html").absolute().as_uri()]:
            browser.open(url)
            assert browser.evaluate("document.documentElement.scrollWidth") <= 400
            assert browser.evaluate("Math.max(...getComputedStyle(document.body).backgroundColor.match(/\\d+/g))") < 60
    finally:
        browser.resize(1280, 900)
        browser.call("Emulation.setEmulatedMedia", features=[])
