"""The client shares a harness's environment, so it must work with whichever grpcio and protobuf are there."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support.machine import CHECKOUT, wait_until
from tests.support.serving import Served, authority, free_port, record, spawn, story, tls_flags

pytestmark = pytest.mark.deploy

DECLARED = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
LOWEST = [each.replace(">=", "==") for each in DECLARED if re.match("grpcio|protobuf", each)]

HARNESS = """
import asyncio, sys
from importlib.metadata import version
from observer.client import AsyncClient, Client, NotFound

with Client(sys.argv[1]) as client:
    assert client.mark("cheat", completion=1, meta={"model": "small"}) == "cheat"
    assert [run.run_id for run in client.runs()] == ["cheat"]
    assert client.trial_verdict("one").data["meta"] == {"model": "small"}
    with client.subscribe("cheat", kinds=["open"]) as updates:
        assert [event.open.path for update in updates for event in update.events] == [b"/tests/answer"]
    try:
        client.verdict("nobody")
    except NotFound:
        print("grpcio", version("grpcio"), "protobuf", version("protobuf"))

async def ask():
    async with AsyncClient(sys.argv[1]) as client:
        verdict = await client.verdict("cheat")
        print(verdict.gate, verdict.findings[0].rule)

asyncio.run(ask())
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """From a copy, since building compiles the probes in place."""
    folder = tmp_path_factory.mktemp("sources")
    subprocess.run(
        ["cp", "-r", ".gitignore", "README.md", "observer", "probes", "pyproject.toml", "tools", folder],
        cwd=CHECKOUT,
        check=True,
    )
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target=wheel"], cwd=folder, check=True)
    return next(folder.glob("dist/*.whl"))


@pytest.mark.parametrize("pins", [LOWEST, []], ids=["lowest", "newest"])
def test_the_client_and_the_evaluator_work(pins, wheel, exits, tmp_path):
    # The lowest grpcio has no wheels for a Python past 3.12.
    python = sys.executable if sys.version_info < (3, 13) else shutil.which("python3.12") or shutil.which("python3.11")
    if not python:
        pytest.skip("needs Python 3.11 or 3.12")
    programs, pip = tmp_path / "venv/bin", [sys.executable, "-m", "pip", "--python", tmp_path / "venv"]
    subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    subprocess.run([*pip, "install", "--quiet", "--no-compile", "--only-binary=:all:", wheel, *pins], check=True)
    subprocess.run([*pip, "check"], check=True)

    issue, address = authority(tmp_path / "tls"), f"127.0.0.1:{free_port()}"
    listen = ["--out", tmp_path / "collected", "--listen", address, *tls_flags(issue("evaluator"))]
    spawn(exits, programs / "observer", "evaluator", *listen)
    daemon = Served(exits, tmp_path / "runs", forward=address, tls=issue("daemon"))
    record(daemon.store, story("cheat", cheats=True, trial="one"))

    harness = [programs / "python", "-W", "error", "-c", HARNESS, daemon.socket]
    versions, verdict = subprocess.check_output(harness, cwd=tmp_path, text=True).splitlines()
    print(versions)
    assert verdict == "fail protected-read"
    assert all(pin.replace("==", " ") in versions for pin in pins if "-" not in pin)
    ours, theirs = (tmp_path / folder / "cheat/verdict.json" for folder in ("runs", "collected"))
    wait_until(lambda: theirs.exists() and theirs.read_text() == ours.read_text(), "the same verdict")
