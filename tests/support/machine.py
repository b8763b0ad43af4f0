"""What the tests need of this machine, and the folder in which they keep things between runs."""

import fcntl
import os
import shutil
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
HOME = Path(os.environ.get("OBSERVER_TEST_HOME", "/var/lib/observer-tests"))
OBSERVER = str(Path(sys.executable).with_name("observer"))
IN_GUEST = "OBSERVER_TEST_GUEST" in os.environ
PATIENCE = 600 if IN_GUEST else 90  # Seconds. Only a failing test waits this long.


def require_root():
    if os.geteuid():
        pytest.skip("needs root")


def require_programs(*names):
    if missing := [name for name in names if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}: run `sudo make setup-tests`")


def wait_until(condition, what="the condition"):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE:g} s for {what}")
        time.sleep(0.05)
    return value


@contextmanager
def lock(name, mode=fcntl.LOCK_EX):
    """A lock among all test runs on this machine. The kernel frees it if its holder dies."""
    (HOME / "locks").mkdir(parents=True, exist_ok=True)
    with open(HOME / "locks" / name, "a") as file:
        fcntl.flock(file, mode)
        yield


def cached(name, fill):
    """The folder HOME/cache/name, which `fill(folder)` fills the first time."""
    folder = HOME / "cache" / name
    if folder.exists():
        return folder
    with lock(name):
        if not folder.exists():
            partial = folder.with_name(f"{name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            fill(partial)
            partial.rename(folder)
    return folder


def freeze(child):
    """Returns once all its threads have stopped: until then, they go on working."""
    child.send_signal(signal.SIGSTOP)
    wait_until(lambda: os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WNOWAIT | os.WNOHANG), "it to stop")
