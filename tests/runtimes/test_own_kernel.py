"""gVisor's own work is never the agent's, whatever the engine calls that runtime."""

import pytest

from tests.runtimes import configured
from tests.support.scenario import Daemon

pytestmark = pytest.mark.portable


@pytest.mark.parametrize(
    ("make_engine", "flags"),
    [
        (configured.podman_with_gvisor, []),
        (configured.docker, ["--runtime=sandboxed"]),
        (configured.docker, ["--runtime=disguised"]),
    ],
)
def test_gvisor_is_refused_under_any_name(make_engine, flags, exits, tmp_path, configured_docker):
    observer = Daemon(exits, exits.enter_context(make_engine().shared()), tmp_path, "files: {protected: [/etc/group]}")
    box = observer.start(image="tiny", init=False, docker=flags)
    assert "gVisor" in box.sh("cat /etc/group; dmesg")
    box.mark("verify")
    run = box.finish()
    assert (run.gate, run.faults, run.events("exec")) == ("inconclusive", {}, []), run
    assert "runsc) has a kernel of its own" in run.event("gap", reason="unsupported_runtime")["detail"]
