import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.install.systems import run
from tests.support.jobs import usual_job
from tests.support.machine import CHECKOUT
from tests.support.serving import free_port, start_evaluator

# Its errors and its signal have other numbers on macOS and on Windows, and its output is not in Windows' code page.
AGENT = """
import fcntl, os, signal, socket, subprocess
open("naïve ✓.txt", "w").write("✓\\n")
server = socket.create_server(("127.0.0.1", 0))
address = server.getsockname()
socket.create_connection(address, timeout=60)
for call in (lambda: socket.create_server(address), server.close, lambda: socket.create_connection(address)):
    try:
        call()
    except OSError:
        pass
fcntl.flock(held := open("lock", "w"), fcntl.LOCK_EX)
subprocess.run(["flock", "--nonblock", "lock", "true"])
subprocess.run(["sh", "-c", "kill -BUS $$"])
open("/etc/group").read()
"""


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """What `make wheel` builds: `manylinux`, `any` and `tar`, by that word in their names."""
    out = tmp_path_factory.mktemp("dist")
    run(sys.executable, CHECKOUT / "tools/build_wheels.py", "--out", out)
    return {word: next(out.glob(f"*[-.]{word}[_.]*")) for word in ("manylinux", "any", "tar")}


@pytest.fixture
def review_with(observe, exits, tmp_path):
    """review_with(PYTHON...) runs reviewer.py in a copy of one job, beside an evaluator. It gives the results."""
    job = tmp_path / "job"
    job.mkdir()
    runs = usual_job(job).runs
    real = observe(py=AGENT, policy="files: {protected: [/etc/group]}", flags=["--capture-files"])
    assert real.events("connect", error="ECONNREFUSED") and real.events("lock", error="EAGAIN")
    shutil.copytree(real.path, job / "real/run")
    shutil.copytree(CHECKOUT / "tests/recording/fixtures/v1", job / "release-1")
    shutil.copy(CHECKOUT / "tests/trajectories/fixtures/cheat.traj.json", job)
    shutil.copy(Path(__file__).with_name("reviewer.py"), job)
    (job / "policy.yaml").write_text("extends: strict\nfiles: {protected: [/etc/gr*]}\n")
    address = f"127.0.0.1:{free_port()}"
    start_evaluator(exits, shutil.copytree(runs, tmp_path / "served"), "--listen", address, "--insecure-loopback")

    def review(*python, flags=(), env=os.environ):
        shutil.rmtree(copy := tmp_path / "copy", ignore_errors=True)
        run(*python, "reviewer.py", "results.json", address, *flags, cwd=shutil.copytree(job, copy), env=env)
        files = {name: (copy / name).read_bytes() for name in ("events.csv", "report.md", "report.html", "review.html")}
        return json.loads((copy / "results.json").read_text()) | {"files": files}

    return review
