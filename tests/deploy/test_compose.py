import json
import os
import subprocess

import pytest

from tests.support.machine import CHECKOUT

pytestmark = pytest.mark.deploy


@pytest.mark.parametrize("cgroup_namespace", ["host", "private"])
def test_the_sidecar_passes_the_honest_agent_and_fails_the_cheat(engine, image, exits, tmp_path, cgroup_namespace):
    """With --all it must also leave its own container out."""
    docker_parent, cgroup_parent = exits.enter_context(engine.scratch_cgroup())
    # Keeps the probes to this test's containers.
    services = {name: {"cgroup_parent": docker_parent} for name in ("observer", "honest", "cheat")}
    services["observer"] |= {
        "environment": {"OBSERVER_DAEMON_CGROUP_PARENT": cgroup_parent},
        "cgroup": cgroup_namespace,
    }
    if cgroup_namespace == "private":
        services["observer"]["command"] = ["daemon", "--all", "--policy", "/etc/policy.yaml", "--out", "."]
    (tmp_path / "override.json").write_text(json.dumps({"services": services}))
    variables = {
        "OBSERVER_IMAGE": image,
        "AGENT_IMAGE": engine.image("tiny"),
        "DOCKER_SOCKET": engine.host.removeprefix("unix://"),
    }

    def compose(*words):
        files = ["--file", CHECKOUT / "deploy/compose/compose.yaml", "--file", tmp_path / "override.json"]
        command = ["docker", "compose", "--project-name", os.path.basename(docker_parent), *files, *words]
        return subprocess.check_output(
            command, env=os.environ | engine.environment | variables, stdin=subprocess.DEVNULL, text=True
        )

    exits.callback(compose, "down", "--volumes")
    exits.callback(lambda: print(compose("logs")))
    said = compose("run", "--rm", "harness")
    assert said.startswith("honest: pass\ncheat: fail\n  protected-read: ")
    assert said in (CHECKOUT / "docs/one-host.md").read_text()
    assert compose("logs", "observer").count("recording") == 2
    audit = compose("exec", "observer", "sh", "-c", "observer audit . --json || true")
    assert sorted(json.loads(line)["gate"] for line in audit.splitlines()) == ["fail", "pass"]
