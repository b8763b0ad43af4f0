"""The kernel cannot be made to skip a built-in probe, so these tests raise its count by hand."""

from pathlib import Path
from subprocess import PIPE

import pytest

from observer.capture import libbpf
from observer.capture.probes import ProbeOptions, Probes, boot_time
from observer.daemon import messages
from observer.daemon.counters import KernelCounters
from observer.evaluator import audit
from observer.sandboxes import cgroups as product_cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Environment, RunStart
from tests.daemon.test_worker import Supervising
from tests.support import cgroups
from tests.support.machine import wait_until
from tests.support.serving import spawn


@pytest.mark.parametrize(
    ("program", "with_a_gap"),
    [("on_syscall", {"busy"}), ("on_signal", {"busy", "idle"}), ("on_tcp_state", set())],
)
def test_a_skipped_probe_counts_against_the_sandboxes_that_it_can_concern(
    exits, cgroup_parent, tmp_path, monkeypatch, program, with_a_gap
):
    worker, shells = Supervising(exits, tmp_path / "runs"), {}
    for name in ("busy", "idle"):
        cgroup = exits.enter_context(product_cgroups.temporary(product_cgroups.named(cgroup_parent)))
        shells[name] = shell = spawn(exits, *cgroups.entering(cgroup), "cat", stdin=PIPE, stdout=PIPE, bufsize=1)
        echo(shell)
        worker.send(messages.BeginRun(name, Sandbox(RunStart(run_id=name), Environment(), cgroup=cgroup), 1, 0))
        worker.barrier(name)  # It takes a sample.
    probes = exits.enter_context(Probes(ProbeOptions()))
    counters, skipped_fd = KernelCounters(probes), probes._programs[program].fd

    echo(shells["busy"])
    monkeypatch.setattr(libbpf, "misses", lambda fd: int(fd == skipped_fd))
    for skipped in counters.skipped_probes():
        worker.send(
            *(messages.TakeEvents(name, [skipped.gap()], boot_time(), skipped.spares_idle_since) for name in shells)
        )
    assert counters.skipped_probes() == []
    for name in shells:
        worker.barrier(name)
    gaps = {name: {gap.reason for gap in audit(tmp_path / "runs" / name).coverage.gaps} for name in shells}
    assert {name for name in shells if "missing_probe" in gaps[name]} == with_a_gap


def echo(cat):
    cat.stdin.write("line\n")
    cat.stdout.readline()
    wait_until(lambda: Path(f"/proc/{cat.pid}/syscall").read_text() != "running\n", "cat to wait for more")
