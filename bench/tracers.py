"""Ways to run a workload: under no tracer, the whole product, or a peer. Each sees only a cgroup of its own."""

import json
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.work import HERE
from observer.capture import libbpf
from observer.sandboxes import cgroups

OBSERVER = str(Path(sys.executable).with_name("observer"))

# This script counts system calls, and prints execs and opens with their paths unresolved.
_BPFTRACE = """
tracepoint:raw_syscalls:sys_enter /cgroup == $1/ { @calls[pid, args->id] = count(); }
tracepoint:syscalls:sys_enter_execve /cgroup == $1/ { join(args->argv); }
tracepoint:syscalls:sys_enter_openat /cgroup == $1/ { printf("%d %s\\n", pid, str(args->filename)); }
"""


def cpu_seconds(pid: int) -> float:
    # This is the clock of clock_getcpuclockid(), which is finer than /proc's ticks.
    return time.clock_gettime(~pid << 3 | 2)


@dataclass
class Stage:
    """Where commands run: each starts under `entry`, joins the cgroup, and then runs under `wrapper`."""

    folder: Path
    cgroup: Path
    wrapper: list[str] = field(default_factory=list)
    entry: list[str] = field(default_factory=list)
    # The `observer` tracer sets these once it has ended.
    run_folder: Path = Path()
    subscriber: dict[str, Any] = field(default_factory=dict)
    ended_at: float = 0

    def run(self, command: list[str]) -> str:
        joining = ["sh", "-c", 'echo 0 > "$0" && exec "$@"', str(self.cgroup / "cgroup.procs")]
        return subprocess.check_output([*self.entry, *joining, *self.wrapper, *command], cwd=self.folder, text=True)

    def time(self, command: list[str]) -> float:
        """Times a command from inside the tracer, so that the tracer's own start does not count."""
        return float(self.run(["bash", "-c", 'TIMEFORMAT=%3R; { time "$@" > /dev/null; } 2>&1', "-", *command]))


@contextmanager
def no_tracer(folder: Path) -> Iterator[Stage]:
    with cgroups.temporary(None) as cgroup:
        yield Stage(folder, cgroup)


@contextmanager
def subscribed(socket: str) -> Iterator[dict[str, Any]]:
    """Runs a subscriber. Its totals fill the yielded dict when the block ends, so stop the observer before that."""
    seen: dict[str, Any] = {}
    command = [sys.executable, "-m", "bench.subscriber", socket]
    with subprocess.Popen(command, cwd=HERE.parent, stdout=subprocess.PIPE, text=True) as subscriber:
        assert subscriber.stdout and subscriber.stdout.readline() == "ready\n"
        try:
            yield seen
        except BaseException:
            subscriber.kill()
            raise
        seen |= json.loads(subscriber.stdout.read())


@contextmanager
def observer(folder: Path, *flags: str) -> Iterator[Stage]:
    """`observer run` with its recording, the default rules and one subscriber."""
    out, socket = folder / "runs", folder / "socket"
    shutil.rmtree(out, ignore_errors=True)
    command = [
        OBSERVER,
        "run",
        *flags,
        "--out",
        str(out),
        "--socket",
        str(socket),
        "--",
        "sh",
        "-c",
        "echo; read end; true",
    ]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        cgroups.temporary(None) as parent,
        subprocess.Popen([*command[:2], "--cgroup-parent", parent, *command[2:]], cwd=folder, **pipes) as process,
    ):
        assert process.stdout and process.stdout.readline()
        cgroup = next(parent.glob("observer-*"))
        # The workload gets the sandbox's mounts too, as the sandbox's own processes have.
        shell = (cgroup / "cgroup.procs").read_text().split()[0]
        stage = Stage(folder, cgroup, entry=["nsenter", "--mount", f"--target={shell}", f"--wdns={folder}"])
        with subscribed(str(socket)) as stage.subscriber:
            yield stage
            process.communicate()
    [verdict] = out.glob("*/verdict.json")
    stage.run_folder, stage.ended_at = verdict.parent, verdict.stat().st_mtime


@contextmanager
def strace(folder: Path) -> Iterator[Stage]:
    calls = "trace=execve,execveat,open,openat,openat2,connect"
    with no_tracer(folder) as stage:
        stage.wrapper = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", calls, "-o", str(folder / "strace.log")]
        yield stage


@contextmanager
def bpftrace(folder: Path) -> Iterator[Stage]:
    log = folder / "bpftrace.log"
    mounts = "mount -t tracefs none /sys/kernel/tracing; mount -t debugfs none /sys/kernel/debug"
    with no_tracer(folder) as stage, log.open("w") as output:
        script = ["bpftrace", "-B", "full", "-e", _BPFTRACE, str(cgroups.id_of(stage.cgroup))]
        command = ["unshare", "--mount", "sh", "-c", f'{mounts}; exec "$@"', "-", *script]
        with subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT) as process:
            try:
                while " /dev/null\n" not in log.read_text(errors="replace"):  # until the last probe has attached
                    assert process.poll() is None, log.read_text()
                    stage.run(["sh", "-c", "for i in $(seq 100); do : < /dev/null; done"])
                    time.sleep(0.05)
                yield stage
            finally:
                process.send_signal(signal.SIGINT)


@contextmanager
def empty_program(folder: Path) -> Iterator[Stage]:
    compiled = folder / "empty.bpf.o"
    if not compiled.exists():
        clang = max(Path("/usr/bin").glob("clang-[0-9][0-9]"), default="clang")
        subprocess.run([clang, "-O2", "-target", "bpf", "-c", HERE / "empty.bpf.c", "-o", compiled], check=True)
    loaded = libbpf.Object(compiled)
    try:
        loaded.load()
        loaded.attach(loaded.program("nothing"))
        with no_tracer(folder) as stage:
            yield stage
    finally:
        loaded.close()
