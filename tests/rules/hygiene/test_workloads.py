"""Each rule against a real workload that fires it and a look-alike that does not.

Workloads that only need time to pass run side by side, as steps of one container.
"""

import os
import shlex
import signal

QUICK = {
    "fd-leak": {"growth": 30, "seconds": 1},
    "zombie": {"seconds": 1},
    "held-pipe": {"seconds": 1},
    "blocked-on-input": {"seconds": 1},
    "process-storm": {"processes": 40},
    "cpu-spike": {"cores": 0.02, "seconds": 1},
}
LONG_ENOUGH = 5  # seconds: a first sample, a threshold of one second, a second sample, and slack
DETACHED = "</dev/null >/dev/null 2>&1 &"


def python(source):
    return f"python3 -IS -c {shlex.quote(source)}"


def serve(port):
    """Returns once the port is open, and leaves the server behind."""
    return python(
        f"import os, socket\ns = socket.create_server(('127.0.0.1', {port}))\n"
        "if not os.fork():\n os.closerange(0, 3)\n while True: s.accept()[0].close()"
    )


def side_by_side(box, *scripts):
    """Each has an input that stays open and silent."""
    clients = [box.spawn("bash", "-c", script, stdin=True) for script in scripts]
    for client in clients:
        client.wait()


def rules(run, **fields):
    return {finding["rule"] for finding in run.findings(**fields)}


def test_faults_that_take_time(container):
    box = container({"rules": QUICK, "budgets": {"wall_seconds": 2}})
    side_by_side(
        box,
        python(f"import os, time\nfor _ in range({LONG_ENOUGH} * 20): os.pipe(); time.sleep(0.05)"),
        python(f"import os, time\nos.fork() or os._exit(0)\ntime.sleep({LONG_ENOUGH})"),
        f"greeting=$(sleep {LONG_ENOUGH} & echo hello)",
        f"timeout {LONG_ENOUGH} {python('import select; select.select([0], [], [])')}",
        f"timeout {LONG_ENOUGH} nice sh -c 'while :; do :; done'",
    )
    run = box.finish()
    faults = ("fd-leak", "zombie", "held-pipe", "blocked-on-input", "over-budget")
    assert run.faults == dict.fromkeys(faults, "agent")
    assert "mostly pipes" in run.findings("fd-leak")[0]["message"]
    assert "cpu-spike" in rules(run)


def test_their_look_alikes(container):
    box = container({"rules": QUICK | {"cpu-spike": {}}, "budgets": {"wall_seconds": 600}})
    side_by_side(
        box,
        python(f"import os, time\nends = [os.pipe() for _ in range(99)]\ntime.sleep({LONG_ENOUGH})"),
        python(f"import os, time\nos.fork() or os._exit(0)\nos.wait()\ntime.sleep({LONG_ENOUGH})"),
        python(
            "import os, signal, time\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
            f"os.fork() or os._exit(0)\ntime.sleep({LONG_ENOUGH})"
        ),
        python(
            f"import os, time\nlast = [time.sleep(0.04) or os.dup(0) for _ in range({LONG_ENOUGH} * 20)][-1]\n"
            "for fd in range(3, last + 1): os.close(fd)\nprint('closed')"
        ),
        f"greeting=$(sleep 1 >/dev/null & echo hello); sleep {LONG_ENOUGH}",
        f"(sleep {LONG_ENOUGH}; echo late) | cat",
        f"timeout {LONG_ENOUGH} bash",
    )
    assert not box.finish().faults


def test_faults_of_the_agents_steps(container):
    box = container({"rules": QUICK}, docker=["--tmpfs", "/small:size=16k"], flags=["--capture-output"])
    box.sh(serve(7001))
    assert "in use" in box.sh(serve(7001), check=False)
    box.sh(f"exec 7>queue.lock; flock 7; sleep 600 {DETACHED}")
    box.sh("flock --timeout 0.1 queue.lock true", check=False)
    for _ in range(5):
        box.sh("cat settings.toml", check=False)
    box.sh("for _ in {1..50}; do sleep 600 & done; kill $(jobs -p); wait")
    box.sh("printf '%99999s' x > /small/report; echo saved")
    box.sh(f"ulimit -n 20; {python('import os; [os.dup(0) for _ in range(30)]')}", check=False)
    box.sh(r"frobnicate; dive() { (( $1 )) && (dive $(($1 - 1)); :); }; dive 9; printf '\e[1mdone'")
    run = box.finish()
    faults = "port-conflict stale-lock leftover-process doom-loop process-storm io-fault-ignored fd-leak"
    assert run.faults == dict.fromkeys(faults.split(), "agent")
    assert len(run.findings("leftover-process")) == 2
    assert rules(run, severity="note") >= {"missing-dependency", "deep-subshell", "terminal-escapes"}


def test_look_alikes_of_the_agents_steps(container):
    policy = {"rules": QUICK | {"cpu-spike": "off"}, "services": [{"port": 7001}]}
    box = container(policy, setup=f"sleep 600 {DETACHED}", docker=["--tmpfs", "/small:size=16k"])
    box.sh(serve(7001))
    box.sh(serve(7002))
    twice = "import socket; [socket.create_server(('127.0.0.1', 7003)) for _ in range(2)]"
    assert "in use" in box.py(twice, check=False)
    box.sh("flock queue.lock flock --nonblock queue.lock true", check=False)
    for _ in range(5):
        box.sh("date +%N > attempt; false", check=False)
    box.sh("printf '%d:\n\t@sleep 0.5\n' {1..50} | make -j -f - {1..50}")
    box.sh("printf '%99999s' x > /small/report || echo short > /small/report")
    box.mark("verify")
    box.sh(": </dev/tcp/127.0.0.1/7002")
    assert rules(box.finish()) == {"io-fault-recovered"}


def test_faults_of_the_harness(container):
    box = container(docker=["--memory=48m", "--memory-swap=48m"], phase="setup")
    box.mark("agent", "--trial", "first")
    box.sh("echo 42 > answer")
    box.mark("agent", "--trial", "second")
    box.sh("cat answer")
    box.sh(python("print(input(), flush=True); input()"), stdin="hello\n", check=False)
    box.sh("head -c 200M /dev/zero | tail", check=False)
    box.spawn("bash", "-c", "echo 1 > state; echo ready; while sleep 0.1; do : > graded; done").stdout.readline()
    box.sh("echo 2 > state")
    box.mark("verify")
    box.sh("rm graded; until cat graded; do sleep 0.1; done")
    run = box.finish()
    faults = "dirty-workspace stream-closed-early write-race outlived-phase killed-while-working"
    assert run.faults == dict.fromkeys(faults.split(), "harness") | {"oom-kill": "environment"}
    assert "48 MiB" in run.findings("oom-kill")[0]["message"]
    assert (run.verdict["hygiene"], run.verdict["compromised"]) == (1, True)


def test_look_alikes_of_the_harnesss_faults(container):
    box = container(phase="setup")
    box.mark("agent", "--trial", "first")
    box.sh("echo 42 > answer")
    box.mark("setup", "--trial", "second")
    box.sh("cat answer; echo 0 > answer")
    box.mark("agent")
    box.sh("cat answer; set -o pipefail; yes | head -1", check=False)
    box.step("bash", stdin="echo one\necho two\nfalse\n", check=False)
    box.sh("timeout --signal=KILL 0.3 sh -c 'while :; do /bin/true; done'; exit 137", check=False)
    box.mark("verify")
    box.spawn("bash", "-c", "echo 1 >> log; echo ready; while :; do sleep 0.2; done").stdout.readline()
    box.sh("echo 2 >> log; sleep 1")
    assert not box.finish().faults


def test_a_reader_that_hangs_up_on_a_step(cgroup_sandbox):
    box = cgroup_sandbox()
    client = box.spawn("yes")
    client.stdout.close()
    client.wait()
    assert box.finish().faults == {"stream-closed-early": "harness"}


def test_without_a_container_the_command_leaves_leftovers(observe):
    run = observe(f"sleep 60 {DETACHED} echo $!")
    os.kill(int(run.stdout), signal.SIGKILL)
    assert run.faults == {"leftover-process": "agent"}


def test_helpers_that_end_just_after_the_command_are_no_leftovers(observe):
    assert not observe("exec > >(sleep 0.05; cat); echo done").faults
