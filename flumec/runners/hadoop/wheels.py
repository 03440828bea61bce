"""Find builds of compiled packages that will load on the nodes.

A wheel from a package's maker holds all the libraries that it needs, and its tag says which machines it runs on. A
build by conda, by a Linux distribution or from source may use libraries anywhere on the driver, so it stays there.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import field
from importlib import metadata
from pathlib import Path

from flumec import folders
from flumec.runtime.builds import PackageBuild
from flumec.runtime.errors import UsageError
from flumec.runtime.platforms import ABI, NODE_PLATFORM, Platform
from flumec.runtime.records import dataclass

NOT_NEEDED = frozenset({"__pycache__", "tests", "examples", "include"})
"""Tasks need nothing in a package's folders of these names."""
_USUAL_NODES = Platform("manylinux", (2, 28), "x86_64")
_CURE = "or ship an environment that has it with --env-archive"

Members = dict[str, Path]
"""These are files, by their names in an archive."""


@dataclass(frozen=True)
class Package:
    build: PackageBuild
    members: Members = field(default_factory=dict)


class _PipError(Exception):
    """Its text is what pip said."""


def node_platform() -> Platform:
    """Return what the nodes are taken to be: what the user says, or else like the driver if that is Linux."""
    if not (named := os.environ.get(NODE_PLATFORM)):
        return Platform.here() if Platform.here().family == "manylinux" else _USUAL_NODES
    if not (platform := Platform.parse(named)):
        raise UsageError(f"{NODE_PLATFORM} must be a wheel's platform, such as manylinux_2_28_aarch64, not {named}")
    return platform


def installed_wheel(name: str) -> Package | None:
    """Return the driver's own copy of a package, if that is its maker's wheel and suits the nodes."""
    return _as_wheel(name, metadata.distribution(name))


def package_for_nodes(name: str) -> Package:
    """Find a wheel of the driver's version of a package. Without one, the package has a warning and no files."""
    if package := installed_wheel(name):
        return package
    version, nodes = metadata.version(name), node_platform()
    try:
        found = (_as_wheel(name, each) for each in _distributions(_fetched(f"{name}=={version}", nodes)))
        if package := next(filter(None, found), None):
            return package
        reason = "the wheel that it found is for another platform"
    except _PipError as error:
        reason = _last_line(error)
    warning = (
        f"{name} is not shipped: the driver's build is not a wheel for {nodes}, and pip could not fetch one "
        f"({reason}). Unless the nodes have their own {name}, install it there, {_CURE}"
    )
    return Package(PackageBuild(name, warning=warning))


def install_requirements(requirements: str | os.PathLike[str], folder: Path) -> None:
    """Install them into `folder` for the nodes, or failing that for the driver."""
    nodes, arguments = node_platform(), ["-r", str(requirements)]
    if nodes != Platform.here():
        with suppress(_PipError):  # pip takes only wheels for another platform, and some packages have only source
            _pip_install(folder, *_wheels_for(nodes), *arguments)
    if not folder.exists():
        try:
            _pip_install(folder, *arguments)
        except _PipError as error:
            raise UsageError(f"pip could not install {requirements}:\n{str(error)[-2000:]}") from None


def builds_in(folder: Path) -> list[PackageBuild]:
    """Describe the compiled packages that are installed in a folder of the user's additions."""
    return [_users_build(each, node_platform()) for each in _distributions(folder) if set(_tags(each)) - {"any"}]


def _users_build(distribution: metadata.Distribution, nodes: Platform) -> PackageBuild:
    name, promised = distribution.metadata["Name"], _promised(distribution)
    needed = next(filter(nodes.runs, promised), promised[0]) if promised else _needed_by_local_build(distribution)
    if not nodes.runs(needed):
        problem = f"is built for {needed}, but the nodes are taken to be {nodes}"
    elif not promised:
        problem = "is built from source, so it may need libraries that the nodes lack"
    else:
        return PackageBuild(name, needed.tag)
    warning = f"{name} {problem}. If the nodes cannot load it, install it there instead, {_CURE}"
    return PackageBuild(name, needed.tag, warning=warning)


def _needed_by_local_build(distribution: metadata.Distribution) -> Platform:
    """It needs the driver's platform, with the newest glibc whose symbols it names."""
    if (here := Platform.here()).family != "manylinux":
        return here
    libraries = (Path(str(file.locate())) for file in distribution.files or () if ".so" in file.suffixes)
    minors = (int(minor) for path in libraries for minor in re.findall(rb"GLIBC_2\.(\d+)", path.read_bytes()))
    return here._replace(version=(2, max(minors, default=0)))


def _as_wheel(name: str, distribution: metadata.Distribution) -> Package | None:
    """Take all that the wheel installed, since it may keep libraries beside its folder, as in `NAME.libs`."""
    needed = next(filter(node_platform().runs, _promised(distribution)), None)
    if not needed or (distribution.read_text("INSTALLER") or "").strip() == "conda":
        return None
    members = {}
    for file in distribution.files or ():
        if file.parts[0] != ".." and NOT_NEEDED.isdisjoint(file.parts):
            path = members[file.as_posix()] = Path(str(file.locate()))
            if not path.is_file():
                return None
            if ".so" in file.suffixes and file.size not in (None, path.stat().st_size):
                return None  # some packagers relink a wheel to their own libraries
    return Package(PackageBuild(name, needed.tag), members) if members else None


def _tags(distribution: metadata.Distribution) -> list[str]:
    lines = re.findall(r"^Tag: \S+-(\S+)", distribution.read_text("WHEEL") or "", re.MULTILINE)
    return [tag for line in lines for tag in line.split(".")]


def _promised(distribution: metadata.Distribution) -> list[Platform]:
    """List the platforms that its wheel says it runs on, oldest first."""
    return sorted(filter(None, map(Platform.parse, _tags(distribution))))


def _distributions(folder: Path) -> Iterable[metadata.Distribution]:
    return map(metadata.PathDistribution, sorted(folder.glob("*.dist-info")))


def _fetched(requirement: str, nodes: Platform) -> Path:
    """Return a folder in the cache where its wheel is installed."""
    target = folders.cache() / "builds" / f"{requirement.replace('==', '-')}-{ABI}-{nodes.tag}"
    if not target.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as draft:
            _pip_install(Path(draft, "new"), "--no-deps", "--retries=1", *_wheels_for(nodes), requirement)
            try:
                Path(draft, "new").rename(target)
            except OSError:
                if not target.is_dir():  # otherwise another run was quicker
                    raise
    return target


def _wheels_for(nodes: Platform) -> list[str]:
    return ["--only-binary=:all:", *(f"--platform={tag}" for tag in nodes.tags_that_run())]


def _pip_install(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-compile"]
    command += ["--target", str(folder), *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise _PipError(done.stderr.strip())


def _last_line(error: _PipError) -> str:
    return str(error).rpartition("\n")[2].removeprefix("ERROR: ")[:300]
