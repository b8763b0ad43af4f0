"""Real BCC on the real kernel."""

import os
import re
import signal
import textwrap
import tomllib
from pathlib import Path

import psutil
import pytest

from tests.support.machine import CHECKOUT, freeze, wait_until
from tests.support.scenario import has_ended, observer

# It never asks observer_in_sandbox(), so only observer_emit() keeps outsiders out.
CARELESS = """
TRACEPOINT_PROBE(syscalls, sys_enter_getpriority)
{
    struct observer_event event = {.name = "asked", .numbers = {{"large", 1LL << 62}, {"negative", -1}}};

    observer_emit(&event);
    return 0;
}
"""
ASK = "import os; ask = lambda: os.getpriority(os.PRIO_PROCESS, 0)\n"

TEXTS = """
TRACEPOINT_PROBE(syscalls, sys_enter_memfd_create)
{
    struct observer_event event = {.name = "text"};

    if (!observer_in_sandbox())
        return 0;
    bpf_probe_read_user_str(event.text, sizeof(event.text), args->uname);
    observer_emit(&event);
    return 0;
}

RAW_TRACEPOINT_PROBE(sched_process_exec)
{
    struct observer_event event = {.name = "exec"};

    observer_emit(&event);
    return 0;
}
"""


def helper_of(background):
    children = psutil.Process(background.process.pid).children()
    [helper] = [child for child in children if "helper_script" in " ".join(child.cmdline())]
    return helper


def gaps(run):
    return [event["detail"] for event in run.events("gap", reason="missing_probe")]


def test_the_manuals_probe_raises_a_finding_through_its_rule(bcc, daemon, tmp_path, monkeypatch):
    page = (CHECKOUT / "docs/custom-probes.md").read_text()
    blocks = {kind: textwrap.dedent(code) for kind, code in re.findall(r"```(\w+)\n(.*?) *```", page, re.DOTALL)}
    (tmp_path / "priority.c").write_text(blocks["c"])
    (tmp_path / "priority_rule.py").write_text(blocks["python"])
    [target] = tomllib.loads(blocks["toml"])["project"]["entry-points"]["observer.rules"].values()
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(f"[observer.rules]\nmine = {target}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    watching = daemon(flags=["--probe", tmp_path / "priority.c"])
    box, unselected = watching.start(phase="setup"), watching.start(image="tiny", selected=False)
    box.sh("nice -n 3 true")
    box.mark("agent")
    unselected.sh("renice -n 7 $$")
    box.sh("nice -n 10 true")
    run = box.finish()

    before, after = run.events("user_event", name="priority", text="nice")
    assert before["seq"] < run.event("mark")["seq"] < after["seq"]
    [finding] = run.findings("priority-change", blame="agent", evidence=[after["seq"]])
    assert f"nice asked for niceness {min(os.nice(0) + 10, 19)}" in finding["message"]
    assert (run.gate, run.verdict["coverage"]["minor_gaps"]) == ("pass", [])
    assert [each.path for each in watching.stop()] == [run.path]


def test_events_are_the_sandboxes_alone_and_their_text_stays_text(probe, cgroup_sandbox):
    box = cgroup_sandbox(flags=[*probe(CARELESS), *probe(TEXTS, "texts.c")])
    os.getpriority(os.PRIO_PROCESS, 0)
    box.py(ASK + r"ask(); [os.memfd_create(n) for n in (b'\x1b[2J<b>\xff', b'password=hunter22', b'x' * 200)]")
    run = box.finish()

    asked = run.event("user_event", name="asked")
    assert asked["numbers"] == {"large": 1 << 62, "negative": -1}
    assert run.events("exec", process=asked["process"], pid=asked["pid"], step=asked["step"])
    assert [(event["text"], event["text_truncated"]) for event in run.events("user_event", name="text")] == [
        ("\x1b[2J<b>\\xff", False),
        ("password=[redacted]", False),
        ("x" * 191, True),
    ]
    executed = [event["process"] for event in run.events("exec", error=None)]
    assert [event["process"] for event in run.events("user_event", name="exec")] == executed
    assert run.event("environment")["user_probes"].keys() == {"mine.c", "texts.c"}
    for view in ("events", "tail"):
        shown = observer(view, run.path).stdout
        assert "[2J<b>" in shown
        assert "\x1b" not in shown


def test_each_event_of_a_flood_is_recorded_or_counted_as_lost(probe, cgroup_sandbox):
    box = cgroup_sandbox(flags=[*probe(CARELESS), "--ring-kib", "1024"])
    flooder = box.spawn(
        box.python, "-Suc", ASK + "print(); input(); [ask() for _ in range(5000)]; print(); input()", stdin=True
    )
    flooder.stdout.readline()
    freeze(box.observer.process)
    try:
        print(file=flooder.stdin, flush=True)
        flooder.stdout.readline()
    finally:
        box.observer.process.send_signal(signal.SIGCONT)
    flooder.communicate("\n")
    run = box.finish()

    recorded, lost = len(run.events("user_event")), run.verdict["coverage"]["lost_events"]
    assert 5000 <= recorded + lost < 5020  # a few built-in ones are lost with them
    assert 1000 < recorded < (1 << 20) / 2 / 360  # half of the ring stays free for others
    assert run.gate == "inconclusive"


def test_a_dead_helper_is_a_gap_in_every_live_and_later_run(probe, daemon):
    watching = daemon(flags=probe(CARELESS))
    earlier, live = watching.start(image="tiny"), watching.start(image="tiny")
    assert earlier.finish().gate == "pass"
    helper_of(watching).terminate()
    wait_until(lambda: "helper has died" in watching.log)
    for run in (live.finish(), watching.start(image="tiny").finish()):
        assert (run.gate, gaps(run)) == ("inconclusive", ["The helper that held the probe mine.c has died."])


def test_a_skipped_probe_is_a_gap(probe, container):
    nested = """
    TRACEPOINT_PROBE(task, task_rename) { return observer_in_sandbox() ? bpf_send_signal(23 /* SIGURG */) : 0; }
    TRACEPOINT_PROBE(signal, signal_generate) { return 0; }
    """
    box = container(flags=probe(nested), image="tiny")
    box.sh("echo renamed > /proc/self/comm")
    run = box.finish()
    assert run.gate == "inconclusive"
    assert "skipped the probe mine.c" in gaps(run)[0]


def test_the_helper_leaves_no_mount_and_ends_with_a_killed_observer(probe, cgroup_sandbox):
    def tracefs_mounts():
        return Path("/proc/self/mounts").read_text().count(" tracefs ")

    before = tracefs_mounts()
    background = cgroup_sandbox(flags=probe(CARELESS)).observer
    helper = helper_of(background)
    assert tracefs_mounts() == before
    background.process.kill()
    wait_until(lambda: has_ended(helper), "the helper to end")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "TRACEPOINT_PROBE(task, task_rename)\n{ return oops; }",
            r"does not compile.*\n  mine.c:3:\d+: error: .*'oops'",
        ),
        ("RAW_TRACEPOINT_PROBE(task_rename) { return ctx->args[99]; }", r"(?s)cannot be attached.*invalid bpf_context"),
        ("TRACEPOINT_PROBE(task, no_such_hook) { return args->pid; }", "name a tracepoint that this kernel has"),
        ("int forgotten(void *ctx) { return 0; }", r"forgotten\(\) names no hook"),
        ("", "defines no hook"),
    ],
    ids=["compiler", "verifier", "hook", "unattached", "empty"],
)
def test_a_faulty_probe_is_refused_before_any_run(probe, tmp_path, code, message):
    done = observer("run", *probe(code), "--", "touch", "ran", cwd=tmp_path)
    assert done.returncode == 2
    assert re.search(message, done.stderr), done.stderr
    assert "Traceback" not in done.stderr
    assert not [*tmp_path.glob("ran"), *tmp_path.glob("observer-runs/*/")]
