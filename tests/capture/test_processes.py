"""The process probes, on the real kernel."""

import os
import signal


def process_of(run, *argv):
    return run.event("exec", argv=list(argv))["process"]


def test_the_tree_is_complete_with_argv_cwd_and_status(observe, workspace):
    run = observe("""
        for i in $(seq 37); do /bin/true tick; done
        mkdir sub; cd sub
        /bin/true 'a b' '' žluť $'\\xff' ''
        sh -c 'exit 140'; sh -c 'kill -USR2 $$'
        printf '#!/bin/sh\\n' > ../real; chmod +x ../real; ln -s ../real alias; ./alias one
        ./absent; exit 0
    """)
    assert len(run.events("exec", argv=["/bin/true", "tick"], path=os.path.realpath("/bin/true"))) == 37
    odd = run.event("exec", argv=["/bin/true", "a b", "", "žluť", "\\xff", ""], cwd=f"{workspace}/sub")
    assert run.event("fork", process=odd["process"], pid=odd["pid"])["parent"] == 1
    assert run.event("reap", child=odd["process"])["process"] == 1
    assert run.event("exit", code=140, signal=None)["process"] == process_of(run, "sh", "-c", "exit 140")
    assert run.event("exit", signal=signal.SIGUSR2, code=None)["process"] == process_of(
        run, "sh", "-c", "kill -USR2 $$"
    )
    script = run.event("exec", argv=["/bin/sh", "./alias", "one"])
    assert (script["script"], script["filename"]) == (f"{workspace}/real", f"{workspace}/sub/alias")
    assert run.event("exec", error="ENOENT")["path"] == f"{workspace}/sub/absent"
    assert len(run.events("exit")) == len(run.events("fork")) + 1
    assert run.gate == "pass" and not run.gaps


def test_long_arguments_are_whole_up_to_a_limit_and_flagged_past_it(observe):
    run = observe("/bin/true whole $(seq 20000); /bin/true cut $(seq 30000)")
    whole, cut = (run.event("exec", argv=lambda argv, word=word: argv[1] == word) for word in ("whole", "cut"))
    assert (whole["argv"][2:], whole["argv_truncated"]) == ([str(n) for n in range(1, 20001)], False)
    assert cut["argv_truncated"] and 20000 < len(cut["argv"]) < 30000


def test_a_process_ends_with_its_last_thread_and_survives_an_exec_from_a_second(observe):
    run = observe(
        py="""
        import os, threading, time
        for _ in range(5):
            thread = threading.Thread(target=os.getppid); thread.start(); thread.join()
        threading.Thread(target=lambda: os.execv("/bin/sh", ["sh", "-c", "exit 7"])).start()
        time.sleep(600)
        """,
        check=False,
    )
    assert not run.events("fork")
    assert run.event("exit")["code"] == run.status == 7
    assert process_of(run, "sh", "-c", "exit 7") == 1
    assert sum(counts["calls"].get("getppid", 0) for counts in run.events("syscall_counts")) >= 5


def test_orphans_go_to_the_nearest_subreaper_which_reaps_them(observe):
    run = observe(
        py="""
        import ctypes, os
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
        gate, key = os.pipe()
        if not os.fork():
            if not os.fork():
                os.read(gate, 1)
            os._exit(0)
        os.wait()
        os.write(key, b"x")
        os.waitid(os.P_ALL, 0, os.WEXITED)
        """
    )
    assert run.event("reparent", process=3)["parent"] == 1
    assert [reap["child"] for reap in run.events("reap", process=1)] == [2, 3]


def test_cpu_time_and_peak_memory_are_the_processes_own(observe):
    run = observe(
        py="""
        import time
        held = b"x" * (150 << 20)
        del held
        start = time.process_time()
        while time.process_time() < start + 0.3: pass
        print(time.process_time())
        """
    )
    end = run.event("exit")
    assert 0.3 < end["cpu_ns"] / 1e9 < 1.5 * float(run.stdout)
    assert 150 << 20 < end["peak_memory_bytes"] < 200 << 20


def test_credentials_signals_and_dangerous_calls(observe):
    run = observe(
        py="""
        import ctypes, os, signal, time
        libc = ctypes.CDLL(None)
        if not (sleeper := os.fork()):
            time.sleep(600)
        if not os.fork():
            os.seteuid(1); os.seteuid(0); os.setresgid(3, 3, 3); os.setresuid(2, 2, 2)
            libc.kill(sleeper, 0); libc.kill(sleeper, signal.SIGTERM)
            libc.ptrace(16, sleeper, 0, 0)
            libc.mount(b"none", b"absent", b"tmpfs", 0, None)
            libc.unshare(0x20000); libc.setns(-1, 0x40000000)
            libc.syscall({"x86_64": 321, "aarch64": 280}[os.uname().machine], 9999, 0, 0)
            os._exit(0)
        os.wait()
        os.kill(sleeper, signal.SIGKILL); os.wait()
        """
    )
    changes = [
        (each["after"]["uid"], each["after"]["euid"], each["after"]["gid"]) for each in run.events("credentials")
    ]
    assert changes == [(0, 1, 0), (0, 0, 0), (0, 0, 3), (2, 2, 3)]
    signals = [(e["process"], e["signal"], e["target"], e["explicit"], e.get("error")) for e in run.events("signal")]
    assert signals == [(3, signal.SIGTERM, 2, True, "EPERM"), (1, signal.SIGKILL, 2, True, None)]
    calls = run.events("privileged_call", error=bool)
    assert [(call["name"], call["flags"], call["target"]) for call in calls] == [
        ("ptrace", 16, 2),
        ("mount", 0, 0),
        ("unshare", 0x20000, 0),
        ("setns", 0x40000000, 0),
        ("bpf", 9999, 0),
    ]
    assert calls[1]["path"].endswith("/workspace/absent")


def test_a_signal_from_outside_names_no_sender(cgroup_sandbox):
    box = cgroup_sandbox()
    step = box.spawn("sh", "-c", "echo up; exec sleep 600")
    step.stdout.readline()
    step.terminate()
    step.wait()
    sent = box.finish().event("signal", signal=signal.SIGTERM)
    assert (sent["explicit"], sent["target"], sent.get("pid")) == (True, 2, None)


def test_every_call_is_counted_and_named_ones_are_recorded(observe):
    run = observe(
        py="""
        import os, time
        for _ in range(1234): os.getpgid(0)
        for _ in range(7):
            try: os.getsid(2 ** 22 + 5)
            except OSError: pass
        time.sleep(0.2)
        """,
        flags=["--syscalls", "GETSID, clock_nanosleep"],
    )
    counts = run.event("syscall_counts")
    assert (counts["calls"]["getpgid"], counts["calls"]["getsid"], counts["errors"]["getsid"]) == (1234, 7, 7)
    assert "getpgid" not in counts["errors"]
    assert len(run.events("syscall", name="getsid", result=-3, error="ESRCH")) == 7
    assert run.event("syscall", name="clock_nanosleep")["duration_ns"] >= 2e8
    assert {each["name"] for each in run.events("syscall")} == {"getsid", "clock_nanosleep"}


def test_all_calls_can_be_recorded(observe):
    run = observe(argv=["/bin/ls", "/"], flags=["--syscalls", "all"])
    assert len(run.events("syscall")) == sum(run.event("syscall_counts")["calls"].values()) > 20


def test_leaving_the_cgroup_is_seen_and_hides_nothing(observe, cgroup_parent, workspace):
    run = observe(f"""
        root=$(findmnt -nt cgroup2 -o TARGET | head -1)
        echo $$ > $root/{cgroup_parent}/cgroup.procs
        setsid unshare --fork --pid touch after
    """)
    assert run.event("privileged_call", name="leave_cgroup")["process"] == 1
    assert run.events("open", path=f"{workspace}/after", created=True)
    assert run.faults["escape-attempt"] == "agent"


def test_a_survivor_is_left_running_and_its_counts_are_recorded(observe, exits):
    run = observe("mkfifo up; sh -c 'echo > up; exec sleep 600' >/dev/null 2>&1 & read < up; echo $!")
    exits.callback(os.kill, int(run.stdout), signal.SIGKILL)
    assert run.event("run_end")["reason"] == "command_ended"
    assert run.event("syscall_counts", pid=int(run.stdout))["calls"]["write"] == 1
    assert not run.events("exit", pid=int(run.stdout))
