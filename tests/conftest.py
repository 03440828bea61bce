from pathlib import Path

import pytest
from aws_mock import aws, bucket  # noqa: F401

import flumec


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FLUMEC_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def p():
    return flumec.Pipeline()


@pytest.fixture
def shared():
    """The folder of public test files, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


def pytest_collection_modifyitems(items):
    for item in items:
        if "aws" in item.fixturenames:
            item.add_marker(pytest.mark.aws)
