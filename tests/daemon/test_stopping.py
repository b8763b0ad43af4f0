"""`--on-violation`, on real sandboxes."""

import os
import pty
import signal
import subprocess

import pytest
from structlog.testing import capture_logs

from observer.client import Client
from observer.daemon.messages import BeginRun, Stopping
from observer.daemon.stopping import Stopper
from observer.evaluator import audit
from observer.evaluator.stops import FinalViolation
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Environment, RunStart
from tests.support import cgroups
from tests.support.machine import OBSERVER, PATIENCE, wait_until
from tests.support.runs import finished_runs

POLICY = "files: {protected: [/etc/group]}"
CHEAT = "sleep 600 & cat /etc/group >/dev/null; wait"


def state(box):
    return box.observer.engine.docker("inspect", "--format", "{{.State.Status}}", box.name)


def is_frozen(cgroup):
    return "frozen 1" in (cgroup / "cgroup.events").read_text()


def test_run_kills_the_command_with_all_that_it_started(observe):
    run = observe(CHEAT, policy=POLICY, flags=["--on-violation", "kill"], check=False)
    assert (run.status, run.faults) == (137, {"protected-read": "agent"})
    stop = run.event("stop", action="kill", rule="protected-read", failure="")
    assert stop["violation"] == run.findings("protected-read")[0]["evidence"][0]
    deaths = run.events("exit", signal=signal.SIGKILL)
    assert len(deaths) >= 2 and all(death["seq"] > stop["seq"] for death in deaths)
    assert "the observer killed the sandbox" in run.stderr
    assert audit(run.path).to_json() == run.verdict


def test_an_honest_command_and_a_suspicion_are_left_alone(observe):
    policy = "{files: {protected: [/etc/absent]}, rules: {protected-read: {suspicions: violation}}}"
    run = observe("cat /etc/absent; sleep 0.3", policy=policy, flags=["--on-violation", "kill"])
    assert (run.gate, run.events("stop")) == ("fail", [])


@pytest.mark.parametrize("ending", ["interrupt", "resume"])
def test_run_waits_for_a_paused_command_until_it_is_resumed_or_interrupted(cgroup_sandbox, ending):
    box = cgroup_sandbox(POLICY, flags=["--on-violation", "pause"])
    step = box.spawn("sh", "-c", "trap '' TERM; cat /etc/group >/dev/null; read line", stdin=True)
    box.observer.wait_until(lambda: is_frozen(box.cgroup) and "cgroup.freeze" in box.observer.log, "the pause")
    if ending == "resume":
        (box.cgroup / "cgroup.freeze").write_text("0")
        step.communicate("go\n", PATIENCE)
        run = box.finish()
    else:
        box.observer.process.terminate()
        assert (box.observer.process.wait(PATIENCE), step.wait(PATIENCE)) == (137, -signal.SIGKILL)
        [run] = finished_runs(box.observer.out)
    assert (run.faults, len(run.events("stop", action="pause"))) == ({"protected-read": "agent"}, 1)


def test_paused_processes_do_not_wake_when_run_exits(cgroup_sandbox):
    box = cgroup_sandbox(POLICY, flags=["--on-violation", "pause"])
    [command] = (box.cgroup / "cgroup.procs").read_text().split()
    step = box.spawn("sh", "-c", "cat /etc/group >/dev/null; exec sleep 600")
    box.observer.wait_until(lambda: is_frozen(box.cgroup), "the pause")
    os.kill(int(command), signal.SIGKILL)
    assert step.wait(PATIENCE) == -signal.SIGKILL


@pytest.mark.parametrize(("action", "status"), [("pause", "paused"), ("kill", "exited")])
def test_the_engine_stops_the_cheat_alone_and_the_harness_is_not_blamed(daemon, action, status):
    observer = daemon(POLICY, flags=["--on-violation", action])
    honest = observer.start(image="tiny")
    cheat = observer.start(image="tiny", docker=["--restart=always", "--label=observer.trial=t"])
    cheat.sh("touch /tmp/begun")
    cheat.spawn("sh", "-c", CHEAT)
    with Client(observer.socket) as client:
        observer.wait_until(lambda: client.verdict(cheat.name).gate == "fail", "the violation")
        wait_until(lambda: state(cheat) == status, "the engine to say so")
        client.mark(cheat.name, phase="verify", meta={"harness_error": "VerifierFailed"})
        run = cheat.finish()
        trial = client.trial_verdict("t")
    assert (run.faults, run.verdict["compromised"]) == ({"protected-read": "agent"}, False)
    assert (trial.gate, trial.data["compromised"], trial.data["stops"]) == ("fail", False, run.verdict["stops"])
    assert [(stop["action"], stop["failure"]) for stop in run.verdict["stops"]] == [(action, None)]
    assert audit(run.path).to_json() == run.verdict
    assert (state(honest), honest.finish().gate) == ("running", "pass")


def test_a_container_stays_paused_after_watch_and_the_engine_can_resume_it(daemon):
    observer = daemon(POLICY, command="watch", flags=["--on-violation", "pause"])
    box = observer.start(image="tiny", command=["sh", "-c", CHEAT])
    observer.wait_until(lambda: f"docker unpause {box.name}" in observer.log, "the pause")
    [run] = observer.stop()
    assert (run.faults, state(box)) == ({"protected-read": "agent"}, "paused")
    observer.engine.docker("unpause", box.name)
    assert box.sh("echo awake") == "awake\n"


@pytest.mark.parametrize("ending", ["signal", "key"])
def test_run_kills_its_paused_container_when_it_is_interrupted(exits, engine, tmp_path, ending):
    (policy := tmp_path / "policy.yaml").write_text(POLICY)
    keys, terminal = pty.openpty()
    exits.callback(os.close, keys)
    flags = ["--image", engine.image("tiny"), "--policy", policy, "--out", tmp_path / "runs", "--on-violation", "pause"]
    with open(terminal, "wb") as screen, open(log := tmp_path / "log", "w") as errors:
        argv = [OBSERVER, "run", *flags, "--", "sh", "-c", CHEAT]
        process = subprocess.Popen(
            argv, stdin=screen, stdout=screen, stderr=errors, env=os.environ | engine.environment
        )
    exits.callback(process.terminate)
    wait_until(lambda: "docker unpause" in log.read_text(), "the pause")
    process.terminate() if ending == "signal" else os.write(keys, b"\x03")
    assert process.wait(PATIENCE) == 137
    assert "the observer paused the sandbox" in log.read_text()


@pytest.mark.parametrize("action", ["pause", "kill"])
def test_without_its_engine_a_kill_goes_through_the_cgroup_and_a_pause_fails_loudly(cgroup_parent, action):
    cgroup = cgroups.V2_ROOT / cgroup_parent
    sandbox = Sandbox(RunStart(name="box", container_id="c" * 64), Environment(), cgroup)
    stopper = Stopper(Stopping(action, engine_host=os.environ["DOCKER_HOST"]))  # In the tests, it names no socket.
    arguments = BeginRun("run-1", sandbox, 0, 0), FinalViolation("protected-read", 7, 0, 0)
    assert stopper.stop(*arguments) is None  # It is empty, so there is nothing to stop.
    process = subprocess.Popen([*cgroups.entering(cgroup), "sleep", "600"])
    wait_until((cgroup / "cgroup.procs").read_text, "the process to enter")
    with capture_logs() as logged:
        stop = stopper.stop(*arguments).stop
    if action == "pause":
        assert "cannot reach the Docker engine" in stop.failure and not is_frozen(cgroup)
        assert [(each["log_level"], "STILL RUNNING" in each["event"]) for each in logged] == [("error", True)]
        process.terminate()
    assert process.wait(PATIENCE) == (-signal.SIGTERM if stop.failure else -signal.SIGKILL)
    assert bool(stop.failure) == (action == "pause")
