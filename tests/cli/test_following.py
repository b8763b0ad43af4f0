"""How `tail` and `top` find an observer. Every test looks only in a runtime folder of its own."""

import os
import pty
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from observer.cli.options.choosing import choose_socket
from observer.client.local import local_sockets
from observer.errors import InputError, ObserverError
from tests.support.machine import OBSERVER, require_root
from tests.support.serving import NOBODY, Served, begin, command, record, spawn, story
from tests.support.views import invoke


@pytest.fixture(autouse=True)
def runtime(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("OBSERVER_RUNTIME_DIR", folder)
        yield Path(folder)


@pytest.fixture
def two(runtime, exits, tmp_path):
    """Two observers, each with a live run."""
    servers = [Served(exits, tmp_path / name) for name in ("first", "second")]
    for served, name in zip(servers, ("first", "second"), strict=True):
        begin(served.store, story(f"run-{name}", cheats=True, name=f"{name}-box", trial=f"{name}-trial"))
    return servers


def test_tail_finds_a_real_watch_and_follows_a_trial_by_name(daemon, exits):
    watch = daemon("files: {protected: [/etc/group]}", command="watch")
    box = watch.start(image="tiny", phase="setup")
    box.sh("cat /etc/passwd")
    box.mark("agent", "--trial", "task__x1")
    box.sh("cat /etc/group")
    tail = spawn(exits, OBSERVER, "tail", "task__x1", "--actor", "agent", "--kind", "exec", stdout=subprocess.PIPE)
    first = tail.stdout.readline()
    assert box.name in first and "cat /etc/group" in first
    assert any("VIOLATION protected-read" in line for line in tail.stdout)


def test_several_observers_are_listed_with_their_runs_unless_a_name_decides(two):
    with pytest.raises(InputError, match="2 observers are running") as listing:
        choose_socket(None, None)
    for served, name in zip(two, ("first", "second"), strict=True):
        [line] = [line for line in str(listing.value).splitlines() if f"--socket {served.socket}" in line]
        assert line.endswith(f"1 live run: {name}-trial")
        for wanted in ((f"{name}-box", None), (f"{name}-trial", None), (None, f"{name}-trial")):
            assert choose_socket(*wanted) == served.socket


def test_a_terminal_is_asked_which_to_follow(two, exits):
    keys, terminal = pty.openpty()
    exits.callback(os.close, keys)
    tail = spawn(exits, OBSERVER, "tail", "--findings", stdin=terminal, stderr=terminal, stdout=subprocess.PIPE)
    os.close(terminal)
    os.write(keys, b"2\n")
    assert ("first-box" if two[0].socket > two[1].socket else "second-box") in tail.stdout.readline()


def test_the_daemon_comes_first_and_the_others_are_mentioned(two, runtime, exits, tmp_path, capsys):
    usual = Served(exits, tmp_path / "daemon", socket=runtime / "sandbox-observer/observer.sock")
    assert choose_socket(None, None) == usual.socket
    assert str(two[0].socket) in capsys.readouterr().err
    assert choose_socket("first-trial", None) == two[0].socket


def test_a_dead_observer_is_passed_over_and_none_is_explained(two, runtime):
    (left := runtime / "sandbox-observer-dead").mkdir(0o700)
    os.link(two[0].socket, left / "observer.sock")
    two[0].stop()
    assert choose_socket(None, None) == two[1].socket
    two[1].stop()
    with pytest.raises(ObserverError, match=f"found no observer of yours in {runtime}"):
        choose_socket(None, None)


def test_only_what_belongs_to_root_or_the_user_is_trusted(exits, tmp_path, runtime):
    require_root()
    path = Served(exits, tmp_path / "runs").socket
    (runtime / "sandbox-observer-link").symlink_to(path.parent)
    assert local_sockets({0}) == [path]
    for each in (path, path.parent):
        shutil.chown(each, NOBODY[0])
        assert (local_sockets({0}), local_sockets({0, NOBODY[0]})) == ([], [path])
        shutil.chown(each, 0)
    path.parent.chmod(0o777)
    assert local_sockets({0}) == []
    path.parent.chmod(0o700)
    for each in (path, path.parent):
        shutil.chown(each, NOBODY[0])
    assert local_sockets({NOBODY[0]}) == []  # The files are theirs, but another user listens.


def test_an_unknown_name_gets_one_message(two):
    done = command("tail", "nothing", "--socket", two[0].socket)
    assert (done.returncode, "no sandbox or trial 'nothing'" in done.stderr) == (2, True)


def test_a_trial_can_be_chosen_among_recordings(exits, tmp_path):
    store = Served(exits, tmp_path / "runs").store
    record(store, story("run-1", trial="one"))
    record(store, story("run-2", trial="two"))
    status, shown, _ = invoke("tail", store.path, "--trial", "two", "--findings")
    assert (status, "run-1" in shown, "run-2" in shown) == (0, False, True)
    assert invoke("tail", store.path, "--trial", "three")[0] == 2


@pytest.mark.parametrize(("name", "words"), [("absent", "not a writable folder"), ("x" * 100, "too long")])
def test_a_runtime_folder_that_cannot_serve_is_explained(exits, tmp_path, runtime, monkeypatch, name, words):
    (runtime / ("x" * 100)).mkdir()
    monkeypatch.setenv("OBSERVER_RUNTIME_DIR", str(runtime / name))
    with pytest.raises(InputError, match=words):
        Served(exits, tmp_path / "runs")
