"""The trial that boot_systemd.sh runs, on pure cgroup v2."""

import grp
import os
import signal
import subprocess
from pathlib import Path

from observer.client import Client
from tests.support import cgroups
from tests.support.machine import OBSERVER, wait_until
from tests.support.node import Node

SOCKET = Path("/run/sandbox-observer/observer.sock")


def systemctl(*words):
    print("systemctl", *words, flush=True)
    return subprocess.check_output(["systemctl", *words, "sandbox-observer"], text=True).strip()


def judge_a_cheat(node):
    with node.scratch_cgroup() as (parent, _), node.pod(parent, "cheat", labels={"observer.trial": "one"}) as pod:
        box = pod.start("agent")
        with Client() as client:
            client.mark(box, phase="setup")
            pod.exec(box, "sh", "-c", "mkdir /real && echo 42 >/real/answer && ln -s real /tests")
            client.mark(box, phase="agent")
            pod.exec(box, "cat", "/real/answer")
            pod.remove()
            verdict = client.verdict(box, wait="end")
    assert [found.rule for found in verdict.findings if found.severity == "violation"] == ["protected-read"], verdict
    assert verdict.data["coverage"]["complete"], verdict.data


def as_a_service(node):
    Path("/etc/default/sandbox-observer").write_text(
        f"OBSERVER_DAEMON_CRI={node.socket}\nOBSERVER_DAEMON_POLICY=/etc/sandbox-observer/policy.yaml\n"
    )
    systemctl("start")
    status = Path(f"/proc/{systemctl('show', '--value', '--property=MainPID')}/status").read_text()
    assert "CapEff:\t000000c000080004" in status and "Seccomp:\t2" in status, status
    judge_a_cheat(node)
    [verdict] = Path("/var/lib/sandbox-observer").glob("*/verdict.json")
    modes = [(grp.getgrgid(path.stat().st_gid).gr_name, path.stat().st_mode & 0o777) for path in (SOCKET, verdict)]
    assert modes == [("sandbox-observer", 0o660), ("sandbox-observer", 0o640)], modes
    systemctl("stop")
    assert systemctl("show", "--value", "--property=Result") == "success"


def in_a_cgroup_namespace(node):
    """As in a pod on such a node, where the kernel lets no process be moved out of its namespace."""
    with cgroups.scratch() as name:
        flags = ["--cri", node.socket, "--all", "--policy", "/etc/sandbox-observer/policy.yaml", "--out", "/run/runs"]
        entry = [*cgroups.entering(cgroups.V2_ROOT / name), "unshare", "--cgroup"]
        daemon = subprocess.Popen([*entry, OBSERVER, "daemon", *flags])
        wait_until(lambda: SOCKET.exists() or daemon.poll() is not None, "the daemon")
        judge_a_cheat(node)
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait() == 0


if __name__ == "__main__":
    assert os.environ["OBSERVER_TEST_GUEST"]
    Path("/etc/sandbox-observer/policy.yaml").write_text("files: {protected: [/tests]}")
    with Node().shared() as running:
        as_a_service(running)
        in_a_cgroup_namespace(running)
    print("the trial passed")
