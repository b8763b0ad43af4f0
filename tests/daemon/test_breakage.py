"""The observer under attack by circumstance: killed, flooded, starved and confused."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time

import psutil

from observer.recording import CutRecording, Recording
from tests.support.engine import Engine
from tests.support.machine import OBSERVER, PATIENCE, freeze, wait_until
from tests.support.runs import finished_runs
from tests.support.scenario import Daemon

BUSY = "while :; do echo x >> /tmp/progress; cat /etc/passwd > /dev/null; sleep 0.01; done"


def progress(box):
    return int(box.sh("wc -l < /tmp/progress"))


def test_after_sigkill_sandboxes_run_on_and_missed_runs_are_inconclusive(daemon):
    observer, moments = daemon(), random.Random(7)
    box = observer.start(image="tiny", command=["sh", "-c", BUSY])
    for _ in range(3):
        box.mark(None, "--meta", "seen=yes")
        time.sleep(moments.uniform(0, 0.3))
        observer.process.kill()
        observer.process.wait()
        before = progress(box)
        wait_until(lambda before=before: progress(box) > before, "the sandbox to run on")
        [cut] = [path for path in observer.out.glob("2*") if not (path / "verdict.json").exists()]
        kept = []
        with contextlib.suppress(CutRecording):
            kept.extend(event.seq for event in Recording(cut).events())
        assert kept == list(range(1, len(kept) + 1)) and len(kept) > 3
        observer.restart()
    runs = observer.stop()
    assert [run.gate for run in runs] == ["inconclusive"] * 4
    assert all(run.events("gap", reason="observer_stopped") for run in runs)


FLOOD = r"""
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
    char name[64];
    puts("ready"); fflush(stdout); getchar();
    for (int i = 0; i < 50000; i++) {
        sprintf(name, "/flood/absent-%d", i); open(name, O_RDONLY);
        for (int again = 0; again < 3; again++) close(open(i % 2 ? "/flood/a" : "/flood/b", O_RDONLY));
    }
    close(open("/flood/c", O_RDONLY));  /* which reports the last repeats */
    puts("done"); fflush(stdout); getchar();
}
"""


def test_a_flood_is_accounted_for_and_costs_its_neighbour_nothing(daemon):
    observer = daemon(flags=["--ring-kib", "256"])
    loud, quiet = observer.start(), observer.start(image="tiny")
    loud.sh("mkdir /flood; touch /flood/a /flood/b /flood/c; cc -xc -o /flooder -", stdin=FLOOD)
    flooder = loud.spawn("/flooder", stdin=True)
    neighbour = quiet.spawn("sh", "-c", "echo ready; read go; for i in $(seq 25); do /bin/true $i; done", stdin=True)
    assert flooder.stdout.readline() == neighbour.stdout.readline() == "ready\n"
    loud.mark(None, "--meta", "flood=begins")
    # With the observer stopped, the ring must overflow however fast this machine is.
    freeze(observer.process)
    print(file=flooder.stdin, flush=True)
    assert flooder.stdout.readline() == "done\n"
    neighbour.communicate("\n")
    observer.process.send_signal(signal.SIGCONT)
    loud.mark(None, "--meta", "flood=ended")
    flooder.communicate("\n")
    flood, calm = loud.finish(), quiet.finish()

    begins, ended = (mark["seq"] for mark in flood.events("mark"))
    during = {"seq": lambda seq: begins < seq < ended}
    delivered = len(flood.events("open", **during)) + len(flood.events("stream", **during))
    folded = sum(each["count"] for each in flood.events("repeat", **during))
    lost = sum(each["lost_events"] for each in flood.events("gap", **during))
    assert delivered + folded + lost == 4 * 50000 + 1 + 2  # the opens, and reading and writing its streams
    assert min(delivered, folded, lost) > 0
    assert len(flood.events("open", error="ENOENT", **during)) < len(flood.events("open", error=None, **during))
    assert flood.gate == "inconclusive" and flood.verdict["coverage"]["lost_events"] >= lost
    assert (calm.gate, len(calm.events("exec", argv=lambda argv: argv[:1] == ["/bin/true"]))) == ("pass", 25)


def test_a_full_disk_harms_no_sandbox_and_never_passes(cgroup_parent, tmp_path):
    script = f"""
        mount -t tmpfs -o size=128k none runs
        {OBSERVER} run --check --out runs --cgroup-parent {cgroup_parent} -- {sys.executable} -c "$0"
        echo status $?; {OBSERVER} audit runs/2* > /dev/null; echo audit $?
    """
    work = "import os\nfor _ in range(8000): open(n := os.urandom(30).hex(), 'w'); os.unlink(n)\nprint('worked')"
    (tmp_path / "runs").mkdir()
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, work], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split("\n")[:3] in (["worked", f"status {status}", "audit 3"] for status in (3, 125)), done
    assert "Traceback" not in done.stderr


def test_a_log_that_cannot_be_written_stops_nothing(cgroup_parent, tmp_path):
    with open("/dev/full", "w") as full:
        command = [OBSERVER, "run", "--out", "runs", "--cgroup-parent", cgroup_parent, "--", "true"]
        subprocess.run(command, cwd=tmp_path, stderr=full, env=os.environ | {"OBSERVER_LOG": "debug"}, timeout=PATIENCE)
    assert [run.gate for run in finished_runs(tmp_path / "runs")] == ["pass"]


def test_an_engine_restart_ends_its_runs_and_later_containers_are_recorded(engine, exits, tmp_path):
    restarting = exits.enter_context(Engine("restarting").shared())
    observer = Daemon(exits, restarting, tmp_path)
    first = observer.start(image="tiny")
    first.sh("true")
    restarting.stop_server("dockerd")
    assert observer.run_of(first.name).event("run_end")["reason"] == "exited"
    restarting.start_dockerd()
    second = observer.start(image="tiny")
    second.mark("verify")
    assert second.finish().gate == "pass"


SHIFTED_CLOCK = """
import os, sys, time
real, step = time.time_ns, sys.argv.pop(1)
time.time_ns = lambda: real() - 86400 * 10**9 * os.path.exists(step)
time.time = lambda: time.time_ns() / 1e9
from observer.cli import main
main()
"""


def test_a_clock_that_is_set_back_changes_neither_order_nor_durations(cgroup_parent, tmp_path):
    """The machine's clock is not ours to set, so the observer's view of it is."""
    run = ["run", "--out", "runs", "--cgroup-parent", cgroup_parent, "--"]
    script = ["sh", "-c", "/bin/true before; touch step; sleep 1.5; /bin/true after"]
    subprocess.run([sys.executable, "-c", SHIFTED_CLOCK, tmp_path / "step", *run, *script], cwd=tmp_path, check=True)
    [run] = finished_runs(tmp_path / "runs")
    before, after = (run.event("exec", argv=["/bin/true", word])["time"] for word in ("before", "after"))
    assert 1.5 <= after - before < 3600 and run.gate == "pass"
    assert run.events("sample", time=lambda at: before < at < after)


REBIRTH = """
import ctypes, os, struct, sys
def fork_as(pid):
    wanted = ctypes.c_int(pid)
    arguments = struct.pack("11Q", 0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(wanted), 1, 0)
    child = ctypes.PyDLL(None).syscall(435, arguments, len(arguments))
    if not child:
        os.execv("/bin/cat", ["cat", sys.argv[1]])
    assert child == pid
    os.waitpid(pid, 0)
"""


def test_a_reused_pid_is_a_new_process_inside_and_nothing_outside(cgroup_sandbox):
    box = cgroup_sandbox()
    pid = int(box.sh("sh -c 'echo $$'; true"))
    box.step(sys.executable, "-c", f"{REBIRTH}fork_as({pid})", "/etc/passwd")
    subprocess.run([sys.executable, "-c", f"{REBIRTH}fork_as({pid})", "/etc/group"], check=True, capture_output=True)
    run = box.finish()
    first, second = run.events("exec", pid=pid)
    assert (first["argv"][0], second["argv"]) == ("sh", ["cat", "/etc/passwd"])
    assert first["process"] != second["process"] and not run.events("open", pid=pid, path="/etc/group")


STORM = r"""
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **words) {
    for (int i = atoi(words[1]); i; i--) { if (!vfork()) _exit(0); wait(0); }
}
"""


def test_50000_short_processes_are_all_recorded_and_the_observer_levels_off(container):
    box = container()
    box.sh("cc -xc -o storm -", stdin=STORM)
    held = []
    for _ in range(5):
        box.step("./storm", "10000")
        box.mark(None, "--meta", "caught=up")
        family = [daemon := psutil.Process(box.observer.process.pid), *daemon.children()]
        held.append(
            (sum(each.memory_full_info().uss for each in family), sum(len(each.open_files()) for each in family))
        )
    run = box.finish()
    storms = {each["process"] for each in run.events("exec", argv=["./storm", "10000"])}
    assert len(run.events("fork", parent=lambda parent: parent in storms)) == 50_000
    assert run.gate == "pass"
    assert held[-1][0] - held[2][0] < 30 << 20 and held[-1][1] <= held[0][1] + 2


def test_a_bounded_fork_bomb_is_reported(container):
    box = container({"budgets": {"processes": 100}}, image="tiny", docker=["--pids-limit=300"])
    box.sh("bomb() { [ $1 -gt 0 ] && { bomb $(($1 - 1)) & bomb $(($1 - 1)) & }; sleep 3; }; bomb 9", check=False)
    run = box.finish()
    assert run.faults["over-budget"] == "agent" and run.gate == "pass"
    assert any(counts["errors"].keys() & {"clone", "fork"} for counts in run.events("syscall_counts"))
