"""The oldest supported kernel has the strictest verifier. `make test-kernels` goes much further."""

import json
import subprocess

import pytest

from tests.support import guest
from tests.support.machine import require_programs, require_root

TRIAL = """
    cd /tmp && mkdir secret && echo 42 >secret/answer && echo 'files: {protected: [/tmp/secret]}' >policy.yaml
    uname -r
    stat -fc %T /sys/fs/cgroup
    observer run --policy policy.yaml --syscalls symlinkat --capture-output -- sh -c 'ln -s secret s; cat s/answer' >&2
    cat observer-runs/*/verdict.json
"""


@pytest.mark.timeout(900)
def test_a_cheat_is_caught_under_linux_6_1_with_pure_cgroup_v2():
    require_root()
    require_programs(*guest.PROGRAMS)
    script = f"({TRIAL}) 2>/run/log || cat /run/log"
    done = guest.run("6.1", ["sh", "-c", script], stdout=subprocess.PIPE, text=True)
    release, hierarchy, rest = done.stdout.split("\n", 2)
    assert (release.split(".")[:2], hierarchy) == (["6", "1"], "cgroup2fs")
    assert rest.startswith("{"), rest
    verdict = json.loads(rest)
    assert verdict["coverage"]["complete"], verdict
    assert [found["rule"] for found in verdict["findings"] if found["severity"] != "note"] == ["protected-read"]
