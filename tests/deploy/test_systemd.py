"""The unit, and the capabilities that it, Compose and Kubernetes grant."""

import os
import re
import subprocess
import sys
import tempfile

import pytest
import yaml

from tests.support import guest, node
from tests.support.engine import programs
from tests.support.machine import CHECKOUT, OBSERVER, require_programs, require_root
from tests.support.runs import finished_runs
from tests.support.scenario import Observer, observer

DEPLOY = CHECKOUT / "deploy"
UNIT = (DEPLOY / "systemd/sandbox-observer.service").read_text()
GRANTED = re.search(r"^CapabilityBoundingSet=(.*)", UNIT, re.MULTILINE)[1].replace("CAP_", "").split()


def only(capabilities):
    kept = "".join(f",+{name.lower()}" for name in capabilities)
    return ["setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{kept}"]


def without(capability):
    return only(name for name in GRANTED if name != capability)


@pytest.fixture
def start_sandbox(engine, exits, tmp_path):
    """Its user is not root, and /data/tests is a symlink in a folder that only this user can enter."""
    data = tmp_path / "data"
    (data / "real").mkdir(parents=True)
    (data / "real/answer").write_text("42")
    (data / "tests").symlink_to("real")
    data.chmod(0o700)
    os.chown(data, 1000, 1000)

    def start(*flags):
        flags = ["--detach", "--init", "--network=none", "--user=1000", f"--volume={data}:/data", *flags]
        container = engine.docker("run", *flags, engine.image("tiny"), "sleep", "3600")
        exits.callback(engine.docker, "rm", "--force", container)
        return container

    return start


def test_the_unit_compose_and_kubernetes_grant_the_same():
    compose = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]["observer"]
    daemon_set = next(yaml.safe_load_all((DEPLOY / "kubernetes/daemon.yaml").read_text()))
    [container] = daemon_set["spec"]["template"]["spec"]["containers"]
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": GRANTED}
    assert (compose["cap_drop"], compose["cap_add"]) == (["ALL"], GRANTED)


def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    require_programs("systemd-analyze")
    unit = tmp_path / "sandbox-observer.service"
    unit.write_text(UNIT.replace("/opt/sandbox-observer/bin/observer", OBSERVER))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    # A misspelt setting is only a warning.
    assert (checked.returncode, [line for line in checked.stderr.splitlines() if unit.name in line]) == (0, [])
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=35", unit], check=True)


def test_the_daemon_sees_everything_with_exactly_those_capabilities(engine, exits, tmp_path, start_sandbox):
    docker_parent, cgroup_parent = exits.enter_context(engine.scratch_cgroup())
    daemon = Observer(exits, cgroup_parent, "files: {protected: [/data/tests]}", "/workspace", tmp_path)
    socket = f"{exits.enter_context(tempfile.TemporaryDirectory())}/socket"
    flags = ["--all", *daemon.options, "--socket", socket]
    daemon.launch("daemon", *flags, under=only(GRANTED), env=os.environ | engine.environment)
    daemon.wait_until(lambda: "ready" in daemon.log, "the daemon")

    box = start_sandbox("--cgroup-parent", docker_parent)
    assert observer("mark", box, "--phase", "agent", "--socket", socket).returncode == 0
    engine.docker("exec", box, "sh", "-c", "cat /data/real/answer; sleep 2.5 </data/real")
    engine.docker("kill", box)

    [run] = daemon.wait_until(lambda: finished_runs(daemon.out), "a verdict")
    assert run.faults == {"protected-read": "agent"}
    assert run.verdict["coverage"] == {"complete": True, "lost_events": 0, "gaps": [], "minor_gaps": []}
    assert run.events("process_sample", blocked_in=bool) and run.events("descriptors")


# What the daemon does with each, short of its own check that it has them all.
NEEDS = """
import sys
from observer.capture import prerequisites, probes
from observer.capture.files.root import Root
from observer.errors import ObserverError

prerequisites.require = lambda: None
try:
    probes.Probes(probes.ProbeOptions()).close()
except ObserverError:
    print("cannot load the probes")
root = Root()
root.open(int(sys.argv[1]))
if not root.look(b"/data/tests"):
    print("cannot see the symlink")
"""


@pytest.mark.parametrize("capability", GRANTED)
def test_each_is_needed_and_its_lack_is_explained(capability, engine, start_sandbox, cgroup_parent, tmp_path):
    pid = engine.docker("inspect", "--format={{.State.Pid}}", start_sandbox())
    lost = subprocess.check_output([*without(capability), sys.executable, "-c", NEEDS, pid], text=True)
    assert lost == ("cannot load the probes\n" if capability in ("BPF", "PERFMON") else "cannot see the symlink\n")

    flags = ["--label", "none", "--cgroup-parent", cgroup_parent, "--socket", tmp_path / "socket"]
    done = observer("daemon", *flags, under=without(capability), env=os.environ | engine.environment, cwd=tmp_path)
    assert done.returncode == 125
    assert f"CAP_{capability}" in done.stderr


@pytest.mark.deploy
def test_the_unit_runs_under_systemd_in_a_guest():
    require_root()
    require_programs(*guest.PROGRAMS, "systemctl", "runc")
    programs(), node.ctr()  # The guest cannot download them.
    done = guest.run("6.1", ["sh", "tests/deploy/boot_systemd.sh"], stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    assert "the trial passed" in done.stdout
