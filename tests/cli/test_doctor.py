import os
import re

import pytest

from tests.support.machine import require_root
from tests.support.scenario import observer


def states(output):
    return {name: state for state, name in re.findall(r"^(ok|missing|optional) +(\S+)", output, re.MULTILINE)}


def with_mounts(script):
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]


def test_a_machine_that_has_everything(engine):
    done = observer("doctor", env=os.environ | engine.environment)
    assert done.returncode == 0
    assert states(done.stdout).items() >= {"kernel": "ok", "cgroups": "ok", "engine": "ok"}.items()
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
