"""Lost records leave any event without its context, and no rule may crash on that."""

import errno

from hypothesis import given, settings
from hypothesis import strategies as st

from observer.evaluator import Evaluator
from observer.rules import faults, hygiene
from observer.v1 import events_pb2 as pb
from tests.support.builders import Story
from tests.support.samples import holds, pipe, socket, streams, terminal, waits

RULES = (*hygiene.RULES, *faults.RULES)
POLICY = """
budgets: {wall_seconds: 3, cpu_seconds: 1, processes: 2}
rules: {process-storm: {processes: 3}, doom-loop: {repeats: 2}, deep-subshell: {depth: 2}}
"""
LOCKED = pb.Descriptor(inode=5, locked=True)
MOVES = [
    lambda one, other: one.story.step("bash -c x", streams=[pipe(0, 7)]),
    lambda one, other: one.fork(),
    lambda one, other: one.exec("sh"),
    lambda one, other: one.exec("absent", error=errno.ENOENT),
    lambda one, other: one.exit(other.number % 2),
    lambda one, other: one.exit(signal=9),
    lambda one, other: one.type("make &" if other.number % 2 else "tmux send-keys x"),
    lambda one, other: one.spawn("claude").spawn("bash -c make"),
    lambda one, other: one.exec("timeout 1 pytest"),
    lambda one, other: one.complain("not_found", "uv").emit("refused_fork", error=errno.EAGAIN),
    lambda one, other: one.create("/data/.git/index.lock", error=errno.EEXIST * (other.number % 2)),
    lambda one, other: one.connect("127.0.0.1", 80, error=errno.ECONNREFUSED),
    lambda one, other: one.kill(other),
    lambda one, other: one.reap(other),
    lambda one, other: one.emit("reparent", parent=other.number),
    lambda one, other: one.emit("process_sample", state="STATE_ZOMBIE"),
    lambda one, other: one.emit("oom_kill"),
    lambda one, other: one.listen(80),
    lambda one, other: one.listen(80, error=errno.EADDRINUSE),
    lambda one, other: one.connect("127.0.0.1", 80),
    lambda one, other: one.emit("lock", inode=5, error=errno.EAGAIN * (other.number % 2)),
    lambda one, other: one.write("/data/a").read("/data/a").rename("/data/a", "/data/b"),
    lambda one, other: one.emit("write", path="/data/a", error=errno.EIO),
    lambda one, other: holds(one, pipe(1, 7, write=True), socket(80), LOCKED, count=50 * other.number),
    lambda one, other: waits(one, pipe(0, 7, read=True)),
    lambda one, other: waits(one, terminal()),
    lambda one, other: waits(one, LOCKED, call="flock"),
    lambda one, other: streams(one, "read", "wrote", "end_of_input"),
    lambda one, other: one.story.wait(6, cpu_ns=other.number * 10**10).init,
    lambda one, other: one.story.mark(("setup", "agent", "verify")[other.number % 3], trial=str(one.number)).init,
]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 9), st.integers(0, 9), st.booleans()), min_size=30))
def test_no_rule_crashes_and_asking_for_a_verdict_changes_nothing(moves):
    run = Story(POLICY, rules=RULES, mounts=[pb.Mount(type="volume", source="data", destination="/data")])
    processes = [run.init]
    for move, one, other, lost in moves:
        before = len(run.events)
        made = move(processes[-1 - one % len(processes)], processes[other % len(processes)])
        processes += [made] * (made not in processes)
        if lost and one == other:
            del run.events[before:]
    asked_often = Evaluator(run.policy, RULES)
    for start in range(0, len(run.end().events), 20):
        asked_often.feed(run.events[start : start + 20])
        asked_often.verdict()
    assert asked_often.verdict().to_json() == run.verdict().to_json()
