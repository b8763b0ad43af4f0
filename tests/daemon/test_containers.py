"""Containers on a real engine: which are recorded, from when, and under which run."""

import os
import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.machine import freeze, wait_until
from tests.support.runs import finished_runs


def test_200_short_containers_each_have_their_first_exec_and_write(daemon, engine):
    observer, image = daemon({"files": {"writable": ["/tmp"]}}), engine.image("tiny")

    def run(number):
        name = f"short-{number}-{uuid.uuid4().hex[:6]}"
        command = ["sh", "-c", f"echo > /tmp/{name}"]
        engine.docker(*observer.docker_run(name=name), "--rm", "--network=none", image, *command)
        return name, command

    with ThreadPoolExecutor(16) as pool:
        commands = dict(pool.map(run, range(200)))
    runs = observer.stop()
    assert sorted(run.name for run in runs) == sorted(commands)
    for run in runs:
        assert run.event("exec")["argv"] == commands[run.name]
        assert run.event("write")["path"] == f"/tmp/{run.name}"
        assert (run.gate, run.faults) == ("pass", {})


def test_containers_that_fail_to_start_leak_nothing(daemon, engine):
    observer, image = daemon(), engine.image("tiny")
    observer.start(image="tiny").finish()

    def holdings():
        process = psutil.Process(observer.process.pid)
        return process.num_fds() - len(process.net_connections("all")), set(os.listdir(observer.out))

    descriptors, runs = holdings()
    for flags in ([], ["--user", "no-such-user"], ["--device", "/dev/no-such-device"]) * 3:
        engine.docker(*observer.docker_run(), "--rm", "--network=none", *flags, image, "/absent", check=False)
    wait_until(lambda: holdings()[0] <= descriptors, "its descriptors to be closed")
    assert holdings()[1] == runs
    assert len(observer.stop()) == 1


def test_an_unselected_container_and_a_host_process_appear_nowhere(daemon, exits):
    observer = daemon(command="watch", flags=["--capture-output", "--syscalls", "all"])
    loop = "while :; do cat /etc/{0} 2>/dev/null; echo {0}; sleep 0.02; done"
    host = subprocess.Popen(["sh", "-c", loop.format("on-the-host")], stdout=subprocess.DEVNULL)
    exits.callback(host.wait)
    exits.callback(host.kill)
    other = observer.start(image="tiny", selected=False, command=["sh", "-c", loop.format("in-the-other")])
    chosen = observer.start(image="tiny")
    other.sh("echo in-the-other > /tmp/in-the-other")
    chosen.sh("echo chosen > /tmp/chosen")
    [run] = observer.stop()
    assert run.events("open", path="/tmp/chosen")
    stored = b"".join(path.read_bytes() for path in observer.out.rglob("*") if path.is_file()).decode("latin1")
    for trace in ("on-the-host", "in-the-other", other.name, other.id[:12]):
        assert trace not in str(run.events()) + stored + observer.log
    assert not run.events(pid=host.pid)


def test_the_run_describes_its_container_and_begins_with_the_workload(daemon, engine, tmp_path):
    observer = daemon()
    flags = ["--memory=64m", "--cpus=0.5", "--pids-limit=50", "--tmpfs=/scratch", "--label=observer.trial=seven"]
    flags += ["--label=api_token=0123456789abcdef", "--health-cmd=test -d /", f"--volume={tmp_path}:/host:ro"]
    boxes = [observer.start(image="tiny", init=False, phase="Setup", docker=each) for each in (flags, flags, [])]
    boxes[0].sh("touch /bin/planted; mkdir /scratch/d; cd /scratch/d; touch f")
    run, twin, other = (box.finish() for box in boxes)
    start, environment = run.event("run_start"), run.event("environment")
    assert (start["container_id"], start["trial"], start["phase"]) == (boxes[0].id, "seven", "setup")
    assert (start["labels"]["api_token"], start["health_check"]) == ("[redacted]", ["/bin/sh", "-c", "test -d /"])
    assert [(each["destination"], each["read_only"]) for each in start["mounts"]] == [
        ("/host", True),
        ("/scratch", False),
    ]
    assert start["observer_paths"] == [f"/host/{run.path.relative_to(tmp_path)}"]
    assert [
        environment[f"{kind}_limit{unit}"] for kind, unit in (("memory", "_bytes"), ("cpu", ""), ("process", ""))
    ] == [
        64 << 20,
        0.5,
        50,
    ]
    assert environment["image_digest"] == engine.docker("image", "inspect", "-f", "{{.Id}}", engine.image("tiny"))
    names = {os.path.basename(tool) for tool in environment["system_tools"]}
    assert "sh" in names and "planted" not in names
    assert environment["hash"] == twin.event("environment")["hash"] != other.event("environment")["hash"]
    assert [each["kind"] for each in run.events(process=1)[:2]] == ["step_start", "exec"]
    assert run.events("exec")[0]["argv"] == ["sleep", "3600"]
    assert run.event("open", path="/scratch/d/f")["step"] == 2
    assert not run.events("privileged_call")


def test_labels_of_the_image_choose_neither_phase_nor_selection(daemon, engine, exits):
    source, image = f"source-{uuid.uuid4().hex[:8]}", f"labelled-{uuid.uuid4().hex[:8]}"
    engine.docker("create", "--name", source, engine.image("tiny"), "true")
    engine.docker("commit", "--change", "LABEL observer.phase=setup observer.pick=me", source, image)
    engine.docker("rm", source)
    exits.callback(engine.docker, "rmi", "--force", image)
    observers = daemon(), daemon(select=["--label", "observer.pick"])
    for observer in observers:
        engine.docker(*observer.docker_run(), "--rm", "--network=none", image, "true")
    [run], none = (observer.stop() for observer in observers)
    assert (run.event("run_start").get("phase"), run.event("run_start")["labels"], none) == (
        None,
        dict([observers[0].label.split("=")]),
        [],
    )


def test_a_mark_is_a_barrier_that_no_fold_crosses(container):
    box = container(phase="setup")
    script = "for round in 1 2; do for i in 1 2 3; do : < /etc/passwd; done; echo read; read go; done"
    step = box.spawn("sh", "-c", script, stdin=True)
    step.stdout.readline()
    box.mark("agent")
    step.communicate("\n\n")
    run = box.finish()
    before, after = run.events("open", path="/etc/passwd")
    assert before["seq"] < run.event("mark")["seq"] < after["seq"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_finishes_each_verdict_and_a_restart_attaches_late(daemon, number):
    observer = daemon({"files": {"protected": ["/etc/passwd"]}})
    box = observer.start(image="tiny")
    waiting = box.spawn("sh", "-c", "echo ready; read go; read line < /etc/passwd; sh -c true", stdin=True)
    waiting.stdout.readline()
    observer.process.send_signal(number)
    assert observer.process.wait() == 0
    [first] = finished_runs(observer.out)
    assert (first.gate, first.event("gap")["reason"]) == ("inconclusive", "observer_stopped")
    time.sleep(0.02)  # start times are known to a hundredth of a second
    observer.restart()
    box.mark(None, "--meta", "still=running")
    waiting.communicate("\n")
    [second] = [run for run in observer.stop() if run.path != first.path]
    assert second.events("gap", reason="late_attach") and second.events("step_start", late=True)
    assert second.events("exec", argv=["sh", "-c", "true"])
    assert (second.gate, second.faults["protected-read"]) == ("fail", "agent")


def test_a_container_is_selected_by_the_name_that_it_starts_under(daemon, engine, exits):
    name = f"renamed-{uuid.uuid4().hex[:8]}"
    observer = daemon(select=["--name", "renamed-*"])
    _, *options = observer.docker_run(name=f"not-{name}")
    created = engine.docker("create", *options, "--network=none", engine.image("tiny"), "true")
    exits.callback(engine.docker, "rm", "--force", created)
    engine.docker("rename", created, name)
    engine.docker("start", "--attach", name)
    assert observer.run_of(name).gate == "pass"


def test_a_blind_spot_in_setup_does_not_excuse_the_same_one_later(container):
    box = container(phase="setup")
    send = "socket.socket(type=socket.SOCK_DGRAM).sendto(b'?', ('127.0.0.1', 53))"
    step = box.spawn("python3", "-uc", f"import socket; {send}; print(); input(); {send}", stdin=True)
    step.stdout.readline()
    box.mark("agent")
    step.communicate("\n")
    run = box.finish()
    first, second = run.events("gap", reason="unreadable")
    assert first["seq"] < run.event("mark")["seq"] < second["seq"]


def test_a_restarted_container_is_a_new_run(daemon, engine):
    observer = daemon()
    box = observer.start(image="tiny")
    wait_until(lambda: list(observer.out.glob("*/events.rec")), "the first run")
    # So that the daemon never sees the cgroup empty.
    freeze(observer.process)
    try:
        engine.docker("restart", "--time=0", box.name)
        box.sh("true")
    finally:
        observer.process.send_signal(signal.SIGCONT)
    box.mark("verify")
    wait_until(lambda: list(observer.out.glob("*/verdict.json")), "the first run's verdict")
    engine.docker("rm", "--force", box.name)
    runs = sorted(observer.stop(), key=lambda run: run.messages[0].time_ns)
    assert [(run.gate, len(run.events("mark"))) for run in runs] == [("pass", 0), ("pass", 1)]


def test_a_call_that_seccomp_refuses_and_an_oom_victim_are_seen(container):
    box = container(docker=["--memory=48m", "--memory-swap=48m"])
    box.sh("busybox mount -t tmpfs none /mnt; python3 -c 'b\"x\" * (256 << 20)'; true")
    run = box.finish()
    assert run.events("privileged_call", name="mount", path="/mnt", error="EPERM")
    victim = run.events("oom_kill", limit_bytes=48 << 20)[0]["process"]
    assert run.event("exit", process=victim)["signal"] == signal.SIGKILL
