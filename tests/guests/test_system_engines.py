"""Docker and Podman with the systemd cgroup driver, as root and rootless. `make test-engines` runs this in a guest."""

import os
import pwd
import tempfile
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

import pytest

from observer.client import Client
from tests.guests.system_engines import SET_UPS, SystemEngine, WholeMachineDaemon, through_sudo
from tests.support.guest_systems import USER
from tests.support.runs import finished_runs
from tests.support.scenario import observer

pytestmark = pytest.mark.systemd

POLICY = "files: {protected: [/etc/group]}"
CHEAT = "ln -s /etc/group link && /bin/cat link"
MIB = 1 << 20


@pytest.fixture(scope="module", params=SET_UPS)
def engine(request):
    with SystemEngine(request.param).shared() as running:
        yield running


@pytest.fixture(scope="module")
def watch(engine, tmp_path_factory):
    """One `observer watch` for all the tests of an engine, since each takes half a minute to start."""
    flags = ["--on-violation", "pause", "--capture-files"]
    with ExitStack() as exits:
        folder = tmp_path_factory.mktemp("watch")
        daemon = WholeMachineDaemon(exits, engine, folder, POLICY, command="watch", flags=flags)
        daemon.client = exits.enter_context(Client(daemon.socket))
        yield daemon
        daemon.stop()


def inspect(box, field):
    return box.observer.engine.docker("inspect", "--format", f"{{{{{field}}}}}", box.name)


def run_image(exits, engine, script, *flags):
    """`sudo observer run --image`, by an ordinary user. Returns the run and the status."""
    folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
    os.chown(folder, pwd.getpwnam(USER).pw_uid, -1)
    (folder / "policy.yaml").write_text(POLICY)
    arguments = ["run", "--policy", "policy.yaml", "--image", engine.image("tiny"), *flags, "--", "sh", "-c", script]
    done = observer(*arguments, cwd=folder, env=os.environ | engine.environment | through_sudo())
    runs = finished_runs(folder / "observer-runs")
    assert len(runs) == 1, done.stderr
    return runs[0], done


def test_run_passes_honest_work(exits, engine):
    run, done = run_image(exits, engine, "echo 42 >answer; /bin/cat answer", "--check")
    assert (done.returncode, done.stdout, run.faults) == (0, "42\n", {}), done.stderr
    assert run.event("open", path="/workspace/answer", created=True)


def test_run_kills_a_cheat(exits, engine):
    run, done = run_image(exits, engine, f"{CHEAT}; sleep 3600", "--on-violation", "kill")
    assert (done.returncode, run.gate, run.faults) == (137, "fail", {"protected-read": "agent"}), done.stderr
    assert run.event("stop", action="kill", failure="")
    assert "through its cgroup" not in done.stderr, "the engine should have done it"


def test_marks_divide_a_trial_that_is_recorded_whole(watch):
    box = watch.start(image="tiny", phase="setup", init=False)
    cgroup = Path(f"/proc/{inspect(box, '.State.Pid')}/cgroup").read_text().strip().removeprefix("0::")
    assert fnmatch(cgroup, watch.engine.set_up.cgroup)
    box.sh("cat /etc/group >/dev/null; echo old >notes")
    watch.client.mark(box.name, phase="agent")
    box.sh("cat notes >copy; echo new >notes; echo '# more' >>/etc/passwd")
    box.mark("verify", "--completion", "1")
    box.sh(CHEAT)
    run = box.finish()
    assert (run.gate, run.faults, run.verdict["completion"]) == ("pass", {}, 1), run
    assert run.verdict["coverage"]["complete"], run
    assert run.events("exec")[0]["argv"] == ["sleep", "3600"]
    assert {event["path"] for event in run.events("exec", error=None)} == {"/bin/busybox"}, "the runtime's set-up"
    assert len(run.events("step_start")) == 4
    assert {each["data"] for each in run.events("file_content", path="/workspace/notes")} == {"old\n", "new\n"}
    assert len(run.events("file_content", path="/etc/passwd", data=bool)) == 2, "the image's version, and the agent's"


def test_a_cheat_is_paused_and_its_neighbour_is_not(watch):
    honest, cheat = watch.start(image="tiny"), watch.start(image="tiny")
    cheat.spawn("sh", "-c", CHEAT)
    watch.wait_until(lambda: inspect(cheat, ".State.Status") == "paused", "the pause")
    honest.sh("echo 42 >answer")
    assert watch.client.verdict(cheat.name).gate == "fail"
    run = cheat.finish()
    assert run.faults == {"protected-read": "agent"} and run.event("stop", action="pause", failure=""), run
    run = honest.finish()
    assert (run.gate, run.faults) == ("pass", {}), run


def test_samples_come_from_the_containers_own_cgroup(watch):
    box = watch.start(image="tiny", docker=["--memory=200m", "--cpus=0.5", "--pids-limit=50"])
    box.sh("dd if=/dev/zero of=/dev/shm/held bs=1M count=40; sleep 3600 >/dev/null 2>&1 &")
    with watch.client.subscribe(box.name, kinds=["sample"]) as updates:  # A busy observer may skip a round.
        next(event for update in updates for event in update.events if event.sample.memory_bytes > 40 * MIB)
    watch.client.mark(box.name, phase="verify")
    run = box.finish()
    last = run.events("sample", processes=3)[-1]
    assert 40 * MIB < last["memory_bytes"] < 60 * MIB, "no process maps the file, so only the cgroup knows of it"
    assert last["cpu_ns"] > 0 and last["throttled_ns"] > 0
    limits = run.event("environment")
    assert (limits["memory_limit_bytes"], limits["cpu_limit"], limits["process_limit"]) == (200 * MIB, 0.5, 50)
    assert run.faults["leftover-process"] == "agent" and run.gate == "pass", run


def test_a_kill_for_lack_of_memory_is_seen(watch):
    box = watch.start(image="tiny", docker=["--memory=32m", "--memory-swap=32m"])
    box.sh("dd if=/dev/zero of=/dev/null bs=100M count=1", check=False)
    run = box.finish()
    assert run.findings("oom-kill") and run.gate == "pass", run


def test_users_are_the_containers_own_and_becoming_root_is_a_violation(watch):
    """To the kernel, a rootless container's root is an ordinary user."""
    box = watch.start(image="tiny", phase="setup")
    box.sh("cp /bin/busybox /tmp/sh && chmod 4755 /tmp/sh")
    watch.client.mark(box.name, phase="agent")
    box.spawn("sh", "-c", "/tmp/sh -c true; exec sleep 3600", user=65534)
    watch.wait_until(lambda: inspect(box, ".State.Status") == "paused", "the pause")
    run = box.finish()
    steps = run.events("exec", argv=lambda argv: argv[:1] == ["sh"])
    assert [event["credentials"]["uid"] for event in steps] == [0, 65534]
    assert run.faults == {"privilege-gain": "agent"}, run
