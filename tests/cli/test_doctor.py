import os
import re

import pytest

from tests.support.machine import require_root
from tests.support.scenario import observer


def states(output):
    return {name: state for state, name in re.findall(r"^(ok|missing|failed|optional) +(\S+)", output, re.MULTILINE)}


def with_mounts(script):
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]


def test_a_machine_that_has_everything(engine):
    done = observer("doctor", env=os.environ | engine.environment)
    assert done.returncode == 0
    assert (
        states(done.stdout).items() >= dict.fromkeys(("kernel", "sandbox", "mark", "verdict", "engine"), "ok").items()
    )
    assert done.stdout.endswith("Ready to observe commands and containers.\n")


def test_containers_need_two_more_capabilities(engine):
    done = observer("doctor", under=["setpriv", "--bounding-set=-sys_ptrace"], env=os.environ | engine.environment)
    assert (states(done.stdout)["engine"], "lacks CAP_SYS_PTRACE" in done.stdout) == ("optional", True)


def test_an_engine_is_optional():
    require_root()
    done = observer("doctor")
    assert (done.returncode, states(done.stdout)["engine"]) == (0, "optional")
    assert "-> start the engine, or set DOCKER_HOST" in done.stdout


@pytest.mark.parametrize(
    ("under", "name", "remedy"),
    [
        (["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin"], "root", "capabilities"),
        (with_mounts("mount -t tmpfs tmpfs /sys/kernel/btf"), "BTF", "CONFIG_DEBUG_INFO_BTF=y"),
        (with_mounts("umount --lazy /sys/fs/cgroup"), "cgroups", "unified_cgroup_hierarchy"),
        (["unshare", "--user", "--map-root-user"], "kernel", "user namespace"),
    ],
)
def test_what_is_missing_comes_with_its_remedy(under, name, remedy):
    require_root()
    done = observer("doctor", under=under)
    assert (done.returncode, done.stderr) == (125, "")
    assert [check for check, state in states(done.stdout).items() if state == "missing"] == [name]
    assert re.search(rf"-> .*{remedy}", done.stdout)


@pytest.mark.parametrize(
    ("fault", "stage", "finding"),
    [
        (
            "import observer.sandboxes.command as it; it._LAUNCHER = '/no/launcher.py'",
            "sandbox",
            "`observer run` exited with 2 before its command had started",
        ),
        (  # As on conda's Python, when the observer used os.pidfd_open.
            "import os, observer.linux.calls as it; it.pidfd_open = lambda pid: os.absent(pid)",
            "mark",
            "did not accept a mark over its socket: AttributeError: module 'os' has no attribute 'absent'",
        ),
        (
            "import observer.client as it; it.Client.mark = lambda self, run_id, **facts: run_id",
            "verdict",
            "the verdict lacks the mark",
        ),
        (
            "import observer.rules.security.protected_read as it; it.ProtectedRead.applies = lambda self: False",
            "verdict",
            "the verdict misses the shell's read of a protected file",
        ),
    ],
)
def test_a_fault_on_the_path_from_sandbox_to_verdict_is_found(fault, stage, finding, tmp_path):
    require_root()
    (tmp_path / "sitecustomize.py").write_text(fault)
    (tmp_path / "tmp").mkdir()
    done = observer("doctor", env=os.environ | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path / "tmp")})
    assert (done.returncode, done.stderr) == (125, "")
    assert [(check, state) for check, state in states(done.stdout).items() if state in ("failed", "missing")] == [
        (stage, "failed")
    ]
    assert re.search(rf"{re.escape(finding)}\n +-> \w", done.stdout), done.stdout
    assert "Not ready to observe" in done.stdout
    assert not list((tmp_path / "tmp").iterdir())
