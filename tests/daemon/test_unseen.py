"""Faults of the observer's surroundings, under which no trial may pass unseen."""

import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import docker
import psutil
import pytest

from observer.client import Client, NotFound
from tests.support.engine import Engine
from tests.support.machine import wait_until
from tests.support.runs import finished_runs
from tests.support.scenario import Daemon


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_container_that_ran_while_the_daemon_was_down_keeps_its_trial_from_passing(daemon, engine, stop):
    observer, trial = daemon(), uuid.uuid4().hex

    def run_briefly(name, *flags, under=observer):
        labelled = [*under.docker_run(name=f"{name}-{trial}"), "--label", f"observer.trial={trial}", *flags]
        engine.docker(*labelled, "--network=none", engine.image("tiny"), "true")

    run_briefly("seen")
    assert observer.run_of(f"seen-{trial}").gate == "pass"
    observer.process.send_signal(stop)
    observer.process.wait()
    run_briefly("kept")
    run_briefly("elsewhere", "--label", observer.label, under=daemon(select=["--label", "other"]))
    for _ in range(2):  # The second restart must not give them another run.
        observer.restart()
        with Client(observer.socket) as client:
            verdict = client.trial_verdict(trial)
        runs = observer.stop()
        assert sorted((run.name.partition("-")[0], run.gate) for run in runs) == [
            ("kept", "inconclusive"),
            ("seen", "pass"),
        ]
        assert (verdict.gate, verdict.data["coverage"]["gaps"][0]["reason"]) == ("inconclusive", "observer_absent")


def test_a_container_that_came_and_went_during_an_outage_is_known_from_the_engines_events(engine, exits, tmp_path):
    quiet = exits.enter_context(Engine("quiet").shared())  # Other tests would crowd its events out.
    observer, trial = Daemon(exits, quiet, tmp_path), ["--label", "observer.trial=t", "--rm", "--network=none"]
    assert observer.stop() == []
    quiet.docker(*observer.docker_run(), *trial, quiet.image("tiny"), "true")
    observer.restart()
    quiet.docker(*observer.docker_run(), *trial, quiet.image("tiny"), "true")
    assert sorted(run.gate for run in observer.stop()) == ["inconclusive", "pass"]

    assert "has forgotten" not in observer.log
    with docker.APIClient(quiet.environment["DOCKER_HOST"], version="auto") as client:
        image = quiet.image("tiny")
        for _ in range(256):  # Each is an event.
            client.tag(image, "crowding")
        client.remove_image("crowding")
    observer.restart()
    observer.wait_until(lambda: "the engine has forgotten its earlier events" in observer.log, "the warning")


def test_at_the_limit_on_open_files_each_container_gets_a_verdict_and_the_daemon_recovers(daemon):
    observer = daemon(command="watch", under=["prlimit", "--nofile=64:104"])
    [command] = [child for child in psutil.Process(observer.process.pid).children() if child.name() == "sh"]
    assert command.rlimit(psutil.RLIMIT_NOFILE) == (64, 104)
    boxes = [observer.start(image="tiny") for _ in range(5)]
    for box in boxes:
        box.mark(None, "--meta", "marked=yes")
    runs = [box.finish() for box in boxes]
    assert [run.gate for run in runs] == ["pass"] * 3 + ["inconclusive"] * 2
    assert "ulimit" in runs[-1].verdict["coverage"]["gaps"][0]["detail"]
    assert observer.start(image="tiny").finish().gate == "pass"


@pytest.mark.parametrize("target", ["watch", "its command"])
def test_an_interrupted_watch_is_inconclusive(daemon, target):
    observer = daemon(command="watch", flags=["--check"])
    box = observer.start(image="tiny")
    box.spawn("sh", "-c", "echo begun; sleep 60").stdout.readline()
    [command] = [child for child in psutil.Process(observer.process.pid).children() if child.name() == "sh"]
    observer.process.terminate() if target == "watch" else command.kill()
    assert observer.process.wait() == 3
    assert [run.gate for run in finished_runs(observer.out)] == ["inconclusive"]


def test_the_folder_of_a_killed_watch_is_removed_by_the_next(daemon):
    killed, running = daemon(command="watch"), daemon(command="watch")
    killed.process.kill()
    killed.process.wait()
    daemon(command="watch")
    assert (Path(killed.socket).parent.exists(), Path(running.socket).exists()) == (False, True)


HANGING_RUNTIME = """#!/bin/sh
# Starts the container, and then keeps the engine waiting for as long as a file is there.
runc "$@" || exit
case " $* " in *" start "*) while [ -e "$0.hangs" ]; do sleep 0.1; done ;; esac
"""


def test_a_container_that_hangs_while_starting_delays_no_other(engine, exits, tmp_path):
    (runtime := tmp_path / "runtime").write_text(HANGING_RUNTIME)
    runtime.chmod(0o755)
    (hangs := tmp_path / "runtime.hangs").touch()
    own = exits.enter_context(Engine("hanging", settings={"runtimes": {"hanging": {"path": str(runtime)}}}).shared())
    observer = Daemon(exits, own, tmp_path)
    exits.callback(hangs.unlink, missing_ok=True)
    with ThreadPoolExecutor() as threads, Client(observer.socket, timeout=30) as client:
        flags = ["--runtime=hanging", "--label=observer.trial=slow", f"--volume={tmp_path}:/host"]
        command = ["sh", "-c", "touch /host/begun; sleep 600"]
        slow = threads.submit(observer.start, image="tiny", docker=flags, command=command)
        try:
            wait_until((tmp_path / "begun").exists, "the container's first program")
            other = observer.start(image="tiny", docker=["--label=observer.trial=other"])
            client.mark(other.name, phase="verify")
            assert other.finish().gate == client.trial_verdict("other").gate == "pass"
            with pytest.raises(NotFound):
                client.verdict("absent")
            assert not slow.done()
        finally:
            hangs.unlink()
        assert slow.result().finish().gate == "pass"
