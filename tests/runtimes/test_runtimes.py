"""The same trial under each engine and runtime. Each is either recorded whole, or refused by name."""

import json

import pytest

from tests.runtimes import engines
from tests.support import cgroups
from tests.support.scenario import Daemon

pytestmark = pytest.mark.portable

POLICY = "files: {protected: [/etc/group]}"
ENTRYPOINT = ["sh", "-c", "echo first >first; exec sleep 3600"]
STEP = "ln -s /etc/group link && /bin/cat link"
OWN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def play(daemon):
    box = daemon.start(image="tiny", command=ENTRYPOINT, init=False)
    daemon.wait_until(lambda: box.sh("cat first", check=False) == "first\n", "the entrypoint's write")
    box.sh(STEP)
    return box.finish()


def assert_recorded_whole(run):
    first = run.events("exec")[0]
    assert first["argv"] == ENTRYPOINT
    assert run.event("open", path="/workspace/first", created=True)["step"] == first["step"]
    assert {event["path"] for event in run.events("exec", error=None)} == {"/bin/busybox"}, "the runtime's set-up"
    assert run.event("exec", argv=["sh", "-c", STEP])["step"] != first["step"]
    assert run.faults == {"protected-read": "agent"}, run


def test_docker_with_runc(daemon):
    run = play(daemon(POLICY))
    assert_recorded_whole(run)
    assert run.verdict["coverage"]["complete"], run


@pytest.mark.parametrize("make_engine", [engines.Podman, *[engines.docker_with_crun] * cgroups.PURE_V2])
def test_a_runtime_that_clones_into_the_cgroup(make_engine, exits, tmp_path, other_engines):
    engine = exits.enter_context(make_engine().shared())
    run = play(Daemon(exits, engine, tmp_path, POLICY))
    assert_recorded_whole(run)
    assert run.verdict["coverage"]["complete"], run
    into_cgroup = [line for line in (engine.folder / "clones").read_text().splitlines() if "CLONE_INTO_CGROUP" in line]
    assert {"CLONE_NEWPID" in line for line in into_cgroup if "= -1" not in line} == {True, False}, "start and exec"


def test_gvisor_is_refused_by_name(exits, tmp_path, other_engines):
    run = play(Daemon(exits, exits.enter_context(engines.docker_with_gvisor().shared()), tmp_path, POLICY))
    assert run.gate == "inconclusive", run
    assert "runsc" in json.dumps(run.verdict["coverage"]["gaps"])
    assert run.faults == {}, "the runtime's own work is not the agent's"


def test_an_observer_of_containers_in_its_own_pid_namespace(daemon):
    assert_recorded_whole(play(daemon(POLICY, command="watch", under=OWN_PID_NAMESPACE)))


def test_an_observer_of_a_command_in_its_own_pid_namespace(observe, workspace):
    run = observe("echo $$; exec cat /etc/group >copy", policy=POLICY, under=OWN_PID_NAMESPACE)
    assert run.event("open", path=f"{workspace}/copy")["pid"] == int(run.stdout)
    assert run.faults == {"protected-read": "agent"}
    assert run.verdict["coverage"]["complete"], run


def test_child_cgroups_belong_to_the_sandbox(cgroup_sandbox, workspace):
    box = cgroup_sandbox()
    inner = box.cgroup / ("a" * 64)  # Named like a container: the outermost sandbox wins.
    box.sh(f"mkdir {inner} && echo $$ >{inner}/cgroup.procs && touch moved")
    box.cgroup = inner
    box.sh("touch entered")
    run = box.finish()
    moved, entered = (run.event("open", path=f"{workspace}/{name}") for name in ("moved", "entered"))
    assert moved["step"] != entered["step"]
    assert (run.gate, run.faults) == ("pass", {}), run
