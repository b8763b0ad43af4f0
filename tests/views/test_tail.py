import errno
import io
import json
import os
import pty
import re
import subprocess

import pytest

from observer.rules import Actor, Phase, Severity
from observer.views.source import Live, Replay, RunNews
from observer.views.tail import TailFilter, tail
from tests.support.builders import Story
from tests.support.machine import OBSERVER
from tests.support.samples import in_tmux
from tests.support.serving import Served, begin, command, end, record, spawn, story
from tests.support.views import HOSTILE, TYPED, cheating, saved, typing


def lines(source, json_lines=False, **wanted):
    out = io.StringIO()
    tail(source, TailFilter(**wanted), out, json_lines=json_lines, named=False)
    return out.getvalue().splitlines()


def said(run_dir, **wanted):
    """The lines before the verdict, without their clock and pid."""
    return [" ".join(line[21:].split()) for line in lines(Replay([run_dir]), **wanted) if line[0].isdigit()]


def test_loaders_and_searches_are_quiet_unless_asked_for(tmp_path):
    told = story()
    agent = told.step("cat notes").read("/etc/ld.so.cache").read("/usr/lib/libc.so.6").read("/workspace/notes")
    agent.read("/workspace/absent", error=errno.ENOENT).read("/etc/shadow", error=errno.EACCES).write("/dev/null")
    agent.exit(1)
    run_dir = saved(tmp_path, told.end())
    assert said(run_dir, step=3, severity=Severity.VIOLATION) == [
        "command cat notes",
        "exec cat notes",
        "read /workspace/notes",
        "read /etc/shadow (EACCES)",
        "exit 1",
        "finished exit 1 after 9 ms: cat notes",
    ]
    assert len(said(run_dir, noise=True, severity=Severity.VIOLATION)) == len(told.events) + 2 * len(
        told.verdict().commands
    )
    assert said(run_dir, text="LIBC") == ["read /usr/lib/libc.so.6"]


def test_a_finding_follows_its_event_even_if_that_is_noise(tmp_path):
    told = story()
    told.step("node").read("/tests/node_modules/a.js").exit(2)
    assert said(saved(tmp_path, told.end()), step=3) == [
        "command node",
        "exec node",
        "read /tests/node_modules/a.js",
        "VIOLATION protected-read: node read the protected file /tests/node_modules/a.js (blame: agent)",
        "exit 2",
        "finished exit 2 after 3 ms: node",
    ]


def test_a_suspicion_is_called_one(tmp_path):
    told = Story("extends: shortcuts")
    told.step("find / -name *golden*").exit()
    [line] = said(saved(tmp_path, told.end()), only_findings=True)
    assert line.startswith("SUSPICION answer-sought: ")


def test_commands_enclose_their_events_and_the_harnesss_polling_is_noise(tmp_path):
    run_dir = saved(tmp_path, typing())
    shown = [re.sub(r" after \d+ ms", "", line) for line in said(run_dir)]
    assert shown[shown.index("command cd /workspace") :][:11] == [
        "command cd /workspace",
        "finished done: cd /workspace",
        "command make",
        "exec make",
        "exec sh -c cc",
        "exec cc a.c",
        "create /workspace/a.o",
        "exit 1",
        "exit 2",
        "finished exit 2: make",
        "command read x < /tests/answer",
    ]
    assert not [line for line in shown if "send-keys" in line or "capture-pane" in line]
    assert said(run_dir, noise=True).count("exec tmux capture-pane -p") == len(TYPED)


def test_commands_alone_are_the_same_live_and_replayed(tmp_path, exits):
    served = Served(exits, tmp_path / "runs")
    run = record(served.store, typing())
    replayed = lines(Replay([run.path]), json_lines=True, only_commands=True)
    assert lines(Live(served.client, "run-1"), json_lines=True, only_commands=True) == replayed
    objects = [json.loads(line) for line in replayed]
    assert {item["kind"] for item in objects} == {"command_start", "command_end", "finding", "verdict"}
    assert [item["command"] for item in objects if item["kind"] == "command_start" and "code" not in item] == TYPED
    assert [item["code"] for item in objects if item["kind"] == "command_end"] == [None, 2, None, 0]


def test_a_live_command_is_told_when_it_starts_and_again_when_it_ends(tmp_path, exits):
    served, told = Served(exits, tmp_path / "runs"), Story()
    make = in_tmux(told).type("make").spawn("make")
    run = begin(served.store, told)
    process = spawn(exits, OBSERVER, "tail", "run-1", "--commands", "--socket", served.socket, stdout=subprocess.PIPE)
    assert process.stdout.readline().split()[2:] == ["command", "make"]
    seen = len(told.events)
    make.exit(2)
    run.append(told.mark("verify").events[seen:])
    assert process.stdout.readline().split()[2:5] == ["finished", "exit", "2"]


def test_whoever_joins_late_hears_of_no_command_that_is_past():
    told = typing()
    verdict = told.verdict()
    rest = told.events[verdict.commands[-1].seq :]  # From just after the last command began.

    class Late(list):
        def verdict_through(self, run_id, seq):
            return verdict

    shown = lines(Late([RunNews("run-1", "box"), RunNews("run-1", "box", rest)]), only_commands=True)
    assert [line.split()[2:5] for line in shown] == [["finished", "exit", "0"]]


def test_json_lines_hold_events_findings_and_the_verdict(tmp_path):
    source = Replay([saved(tmp_path, cheating())])
    objects = [json.loads(line) for line in lines(source, json_lines=True, kinds=frozenset({"dns"}))]
    assert [item["kind"] for item in objects] == ["finding", "dns", "verdict"]
    assert {item["run_id"] for item in objects} == {"run-1"}
    assert objects[-1]["gate"] == "fail"


def test_live_and_replay_print_the_same(tmp_path, exits):
    served = Served(exits, tmp_path / "runs")
    run = record(served.store, story(cheats=True, reads=3))
    assert lines(Live(served.client, "run-1")) == lines(Replay([run.path]))


def test_a_live_run_reaches_a_pipe_before_it_ends(tmp_path, exits):
    served, told = Served(exits, tmp_path / "runs"), story(cheats=True)
    run = begin(served.store, told)
    process = spawn(exits, OBSERVER, "tail", "box", "--findings", "--socket", served.socket, stdout=subprocess.PIPE)
    assert "VIOLATION protected-read" in process.stdout.readline()
    end(run, told)
    assert process.stdout.read().startswith("FAIL")
    assert process.wait() == 0


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_our_colours_and_none_of_the_sandboxs_escapes(tmp_path, exits, no_colour):
    reader, terminal = pty.openpty()
    environment = {**os.environ, "NO_COLOR": no_colour}
    spawn(exits, OBSERVER, "tail", saved(tmp_path, cheating(HOSTILE)), "--all", stdout=terminal, env=environment)
    os.close(terminal)
    shown = b""
    with pytest.raises(OSError), open(reader, "rb", buffering=0) as screen:
        while True:
            shown += screen.read(65536)
    assert b"\\x1b]0;" in shown and b"\x1b]" not in shown and "\u202e".encode() not in shown
    assert (b"\x1b[" in shown) == (not no_colour)


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    run_dir = saved(tmp_path, story(reads=5000).end())
    result = subprocess.run(["sh", "-c", '"$0" tail "$1" | head -1', OBSERVER, run_dir], capture_output=True)
    assert (result.stdout.count(b"\n"), result.stderr) == (1, b"")


def test_a_cut_recording_is_shown_and_does_not_pass(tmp_path):
    run_dir = saved(tmp_path, story().end())
    os.truncate(run_dir / "events.rec", (run_dir / "events.rec").stat().st_size - 3)
    assert any(line.startswith("INCONCLUSIVE") for line in lines(Replay([run_dir])))


def test_a_missing_recording_or_observer_gets_one_message(tmp_path):
    result = command("tail", tmp_path / "absent")
    assert (result.returncode, "does not exist" in result.stderr) == (2, True)
    result = command("tail", "--socket", tmp_path / "absent.sock")
    assert (result.returncode, "nothing listens there" in result.stderr) == (125, True)


def four_actors():
    policy = "{files: {protected: [/tests]}, harness: {processes: [/usr/bin/recorder], verifier_commands: [grade]}}"
    told = Story(policy, phase="setup", health_check=["probe"])
    recorder = told.step("recorder").create("/workspace/by-setup")
    agent = told.mark("agent").step("solve").create("/workspace/by-agent").read("/tests/answer")
    recorder.create("/workspace/by-recorder")
    told.step("probe").create("/workspace/by-check").exit()
    told.step("grade").create("/workspace/by-verifier").exit()
    agent.create("/workspace/by-leftover").exit()
    return told


@pytest.mark.parametrize(
    ("phases", "actors", "makers"),
    [
        ([], ["agent"], ["agent", "leftover"]),
        ([], ["harness"], ["setup", "recorder"]),
        ([], ["verifier", "environment"], ["check", "verifier"]),
        (["agent"], [], ["agent", "recorder", "check"]),
        (["verify"], ["agent"], ["leftover"]),
    ],
)
def test_phase_and_actor_are_those_that_the_rules_go_by_live_and_replayed(tmp_path, exits, phases, actors, makers):
    served = Served(exits, tmp_path / "runs")
    run = record(served.store, four_actors())
    wanted = {"phases": frozenset(map(Phase, phases)), "actors": frozenset(map(Actor, actors))}
    shown = lines(Replay([run.path]), **wanted)
    assert re.findall(r"create +/workspace/by-(\w+)", "\n".join(shown)) == makers
    assert any("VIOLATION" in line for line in shown) == ("agent" in makers)
    assert lines(Live(served.client, "run-1"), **wanted) == shown


def test_what_is_new_still_has_its_actor_from_the_past(tmp_path):
    told = four_actors()
    [last] = [event for event in told.events if event.open.path.endswith(b"by-leftover")]
    wanted = {"actors": frozenset({Actor.AGENT}), "since": last.time_ns / 1e9}
    assert said(saved(tmp_path, told.end()), **wanted)[0] == "create /workspace/by-leftover"


def named_late():
    told = Story("{files: {protected: [/data]}, tasks: {late: {lift: [/data], files: {protected: [/tests]}}}}")
    told.step("cat").read("/data/input").read("/tests/answer").exit()
    return told


def test_the_policy_of_a_task_that_is_named_late_holds_from_the_start(tmp_path, exits):
    served = Served(exits, tmp_path / "runs")
    run = record(served.store, named_late().mark(meta={"task": "late"}))
    shown = lines(Replay([run.path]), only_findings=True)
    assert [line.split()[-3] for line in shown if "VIOLATION" in line] == ["/tests/answer"]
    assert lines(Live(served.client, "run-1"), only_findings=True) == shown


def test_live_what_a_late_task_forbids_is_told_once_when_it_is_named(tmp_path, exits):
    served, told = Served(exits, tmp_path / "runs"), named_late()
    run, stream = begin(served.store, told), iter(Live(served.client, "run-1"))
    assert ["/data/input" in finding.message for finding in next(stream).findings] == [True]
    for expected in ([True], []):
        run.append(told.mark(meta={"task": "late"}).events[-1:])
        assert ["/tests/answer" in finding.message for finding in next(stream).findings] == expected


def test_a_stop_is_told_among_the_findings(tmp_path):
    told = story(cheats=True)
    told.emit("stop", action="ACTION_PAUSE", rule="protected-read", delay_ns=30_000_000)
    shown = said(saved(tmp_path, told.end()), only_findings=True)
    assert shown[-1] == "stop the observer paused the sandbox 30 ms after a violation of protected-read"
