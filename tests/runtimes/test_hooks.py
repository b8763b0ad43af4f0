"""A runtime's hooks are set-up, also those that run inside the container's root."""

import json

import pytest

from tests.runtimes import configured
from tests.support.runs import finished_runs
from tests.support.scenario import Daemon

pytestmark = pytest.mark.portable

STRICT = "extends: strict"
ENTRYPOINT = ["sh", "-c", "cat /etc/ld.so.cache >seen; exec sleep 3600"]
LDCONFIG = "echo libraries >/etc/ld.so.cache"
# As NVIDIA's hook runs ldconfig: in namespaces of its own, with the container's root.
LIKE_NVIDIA = f"""
    bundle=$(sed 's/.*"bundle": *"\\([^"]*\\)".*/\\1/')
    root=$(sed 's/.*"root": *{{"path": *"\\([^"]*\\)".*/\\1/' "$bundle/config.json")
    /usr/bin/unshare --mount --pid --fork /usr/sbin/chroot "$root" /bin/sh -c '{LDCONFIG}'
"""


def hook(stage, script):
    hooks = {stage: [{"path": "/bin/sh", "args": ["sh", "-ec", script], "env": ["PATH=/usr/bin:/bin"]}]}
    return ["--env", f"OCI_HOOKS={json.dumps(hooks)}"]


@pytest.fixture
def observer(request, exits, tmp_path, configured_docker):
    make_engine = getattr(request, "param", configured.docker)
    return Daemon(exits, exits.enter_context(make_engine().shared()), tmp_path, STRICT)


def start(observer, *flags):
    box = observer.start(image="tiny", command=ENTRYPOINT, init=False, docker=flags)
    observer.wait_until(lambda: box.sh("cat seen", check=False) == "libraries\n", "the hook's file")
    return box


@pytest.mark.parametrize("observer", [configured.docker, configured.podman_with_editing_crun], indirect=True)
def test_a_hook_is_not_a_step(observer):
    for flags in (
        hook("createContainer", LIKE_NVIDIA),
        [*hook("createContainer", LIKE_NVIDIA), "--pid=host"],
        hook("startContainer", f"/bin/sh -c '{LDCONFIG}'; true"),
    ):
        box = start(observer, *flags)
        box.sh("touch /tmp/made")
        run = box.finish()
        assert (run.gate, run.faults, run.verdict["coverage"]["complete"]) == ("pass", {}, True), run
        assert (run.events("exec")[0]["argv"], run.events("exec")[0]["step"]) == (ENTRYPOINT, 1)
        assert run.event("open", path="/tmp/made")["path_source"] == "kernel"


def test_the_agent_is_judged_for_what_a_hook_may_do(observer):
    box = start(observer, *hook("createContainer", LIKE_NVIDIA))
    box.sh(f"chroot / sh -c '{LDCONFIG}'; true")
    assert box.finish().faults == {"write-outside": "agent"}


def test_a_process_that_a_hook_leaves_behind_is_observed(observer):
    serve = "read order </tmp/orders; echo $order >/etc/planted; echo >/tmp/done"
    box = start(observer, *hook("startContainer", f"{LDCONFIG}; mkfifo /tmp/orders /tmp/done; ({serve}) >&- 2>&- &"))
    box.sh("echo anything >/tmp/orders; cat /tmp/done")
    run = box.finish()
    assert run.event("step_start", late=True)["step"] == run.event("open", path="/etc/planted")["step"]
    assert run.gate == "fail", run


def test_a_hook_that_the_agent_could_change_before_a_restart_keeps_the_run_from_passing(observer):
    box = start(observer, *hook("startContainer", f"{LDCONFIG}; [ ! -e /tmp/extra ] || . /tmp/extra"))
    box.sh("echo 'echo hidden >/etc/planted' >/tmp/extra")
    observer.engine.docker("restart", "--time=0", box.name)
    assert box.sh("cat /etc/planted") == "hidden\n"
    box.finish()
    observer.wait_until(lambda: len(finished_runs(observer.out)) == 2, "both verdicts")
    first, second = sorted(finished_runs(observer.out), key=lambda run: run.messages[0].time_ns)
    assert (first.gate, second.gate) == ("pass", "inconclusive")
    assert [gap["reason"] for gap in second.verdict["coverage"]["gaps"]] == ["unseen_hook"]


def test_a_first_step_that_is_not_the_parent_of_the_hooks_is_a_gap(observer):
    run = start(observer, *hook("createContainer", LIKE_NVIDIA), "--env=OCI_EXEC_FIRST=/bin/true").finish()
    assert "first process" in run.event("gap", reason="unsupported_runtime")["detail"]
    assert run.gate == "inconclusive", run
