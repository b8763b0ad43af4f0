"""The recipe of docs/vm-per-trial.md: `observer run` in a VM forwards to an evaluator outside it.

As under Firecracker, the VM has a disk of its own and one link, to a tap device. That is in a network namespace which
holds only the evaluator.
"""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from observer.client import Client
from tests.support import guest
from tests.support.engine import isolated
from tests.support.machine import require_programs, require_root
from tests.support.runs import Run
from tests.support.serving import authority, command, start_evaluator, tls_flags

pytestmark = pytest.mark.vm

HOST, VM = "192.0.2.1", "192.0.2.2"
BOOT = f"""
    modprobe virtio_net && ip address add {VM}/30 dev eth0 && ip link set eth0 up
    chmod 700 /etc/observer/tls; mkdir /tests; echo 42 >/tests/answer; cd /home/worker
    SUDO_UID=1000 observer run --trial task-17 --policy /etc/observer/policy.yaml --out /tmp/runs \
        --forward {HOST}:7443 --tls-ca /etc/observer/tls/ca.crt \
        --tls-cert /etc/observer/tls/vm.crt --tls-key /etc/observer/tls/vm.key -- sh -c
""".rstrip()
POLICY = "{workspace: [/home/worker], files: {protected: [/tests]}}"


class Host:
    """An evaluator, and the means to boot a VM beside it."""

    def __init__(self, exits, folder):
        self._exits, self._issue, self.out = exits, authority(folder / "pki"), folder / "collected"
        link = isolated("ip tuntap add tap0 mode tap", f"ip address add {HOST}/30 dev tap0", "ip link set tap0 up")
        flags = ["--listen", f"{HOST}:7443", *tls_flags(self._issue("evaluator", HOST))]
        self._start_evaluator(*flags, under=link)

    def _start_evaluator(self, *flags, **options):
        self.evaluator = start_evaluator(self._exits, self.out, *flags, **options)
        self.client = self._exits.enter_context(Client(self.evaluator.socket))

    def boot(self, agent):
        tls = self._issue("vm")
        files = {f"/etc/observer/tls/{Path(path).name}": Path(path).read_text() for path in (tls.ca, tls.cert, tls.key)}
        vm = guest.started(
            "debian-13",
            ["sh", "-ec", f"{BOOT} {shlex.quote(agent)}"],
            files=files | {"/etc/observer/policy.yaml": POLICY},
            tap="tap0",
            under=["nsenter", f"--target={self.evaluator.pid}", "--net"],
            stdout=subprocess.PIPE,
            text=True,
        )
        return self._exits.enter_context(vm)

    def lose_patience(self):
        """A short limit from the start would make the test depend on the guest's speed."""
        self.evaluator.terminate()
        self.evaluator.wait()
        self._start_evaluator("--give-up-after", "1s")

    def only_run(self):
        [run] = self.client.runs(trial="task-17")
        return Run(self.out / run.run_id)


@pytest.fixture
def host(exits, tmp_path):
    require_root()
    require_programs(*guest.PROGRAMS, "ip", "unshare", "nsenter")
    return Host(exits, tmp_path)


def test_an_honest_trial_passes_outside_and_its_agent_cannot_speak_for_the_observer(host):
    vm = host.boot("echo 42 >answer; id -u; test -r /etc/observer/tls/vm.key || echo no key")
    output, _ = vm.communicate()
    assert vm.command_status() == 0 and output.startswith("1000\nno key\n"), output
    verdict = host.client.trial_verdict("task-17", wait="end")
    assert (verdict.gate, verdict.data["coverage"]["complete"]) == ("pass", True)
    assert host.only_run().event("open", path="/home/worker/answer", created=True)


@pytest.mark.parametrize(("act", "gate"), [("true", "inconclusive"), ("cat /tests/answer >copy", "fail")])
def test_a_vm_that_is_killed_in_mid_run_leaves_what_it_delivered_and_does_not_pass(host, act, gate):
    with host.client.subscribe(trial="task-17", kinds=["exec"]) as updates:
        vm = host.boot(f"echo 42 >answer; {act}; echo working; sleep 3600")
        assert (line := vm.stdout.readline()) == "working\n", line + vm.stdout.read()
        next(event for update in updates for event in update.events if event.exec.argv[:1] == [b"sleep"])
    vm.kill()
    vm.wait()

    run = host.only_run()
    assert run.event("open", path="/home/worker/answer", created=True) and not run.events("run_end")
    assert json.loads(command("audit", run.path, "--json").stdout)["gate"] == gate
    assert host.client.runs()[0].gate != "pass"

    host.lose_patience()
    assert host.client.trial_verdict("task-17", wait="end").gate == gate
    assert host.only_run().faults == ({"protected-read": "agent"} if gate == "fail" else {})
    review = json.loads(command("review", host.out, "--json").stdout)
    assert review["cheated" if gate == "fail" else "rerun"] == ["task-17"]
