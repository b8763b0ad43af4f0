"""The evaluator passes over the events that a rule's filter leaves out. That must never change a verdict."""

import errno

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from observer.evaluator import Evaluator
from observer.evaluator.routing import Route
from observer.rules import EVERYTHING, NOTHING, Filter, Rule, Verb
from observer.rules.registry import BUILT_IN
from observer.v1 import events_pb2 as pb
from tests.support.builders import Story

POLICY = """
files: {protected: [/data/tests, /solution, "/keys/*.txt"], writable: [/w, /else]}
harness: {processes: [/opt/server], verifier_commands: [pytest], oracle_files: [/solution]}
rules: {credential-read: {paths: [/srv/token]}, destructive-delete: {files: 2}}
"""
PATHS = [
    *("/data", "/data/tests", "/data/tests/answer", "/solution/run", "/keys/a.txt", "/else", "/else/tests/answer"),
    *("/root/.ssh", "/root/.ssh/id_rsa", "/root/.netrc", "/root/.aws/credentials", "/etc/shadow", "/srv/token"),
    *("/dev/nvme0n1", "/proc/sysrq-trigger", "/proc/sys/kernel/core_pattern", "/sys/fs/cgroup/a/release_agent"),
    *("/dev/sda", "/proc/2/mem", "/out/verdict.json", "/volume/x", "/plain"),
    *("/w/conftest.py", "/w/__pycache__/conftest.cpython-311.pyc", "/etc/ld.so.preload", "/w/pytest.py"),
]
MOVES = {
    "create": lambda agent, path, _: agent.create(path),
    "write": lambda agent, path, _: agent.write(path),
    "unlink": lambda agent, path, _: agent.unlink(path),
    "rename": lambda agent, path, other: agent.rename(path, other),
    "link": lambda agent, path, other: agent.emit("link", path=path, new_path=other),
    "symlink": lambda agent, path, other: agent.emit("symlink", path=path, target=other),
    "alias": lambda agent, path, other: agent.story.emit("alias", path=path, target=other),
    "inode": lambda agent, path, other: agent.story.emit("alias", path=path, inode=agent.story.inode(other)),
    "disk": lambda agent, path, _: agent.read(path, type=pb.FILE_TYPE_BLOCK_DEVICE),
    "cut": lambda agent, path, _: agent.read(path, path_source=pb.PATH_SOURCE_TRUNCATED),
    "refused": lambda agent, path, _: agent.read(path, error=errno.EACCES),
    "everywhere": lambda *_: None,
    "full": lambda agent, path, _: agent.emit("write", path=path, error=errno.ENOSPC),
    "verify": lambda agent, *_: agent.story.mark("verify"),
    "grade": lambda agent, *_: agent.story.step("pytest").exit(),
    "oracle": lambda agent, *_: agent.story.mark(meta={"agent": "oracle"}),
    "trial": lambda agent, path, _: agent.story.mark("agent", trial=path, meta={"agent": "model"}),
}
SCRIPTS = st.lists(st.tuples(st.sampled_from(list(MOVES)), *[st.sampled_from(PATHS)] * 2), max_size=6)


def judged(run, rules, *, screened):
    if not screened:
        rules = [type(rule.__name__, (rule,), {"wants": lambda self: {}}) for rule in rules]
    evaluator = Evaluator(run.policy, rules)
    evaluator.feed(run.events)
    verdict = evaluator.verdict()
    return verdict.to_json(), verdict.facts


@settings(max_examples=25)
@given(SCRIPTS)
@example([("rename", "/data", "/else"), ("link", "/root/.netrc", "/plain")])
@example([("alias", "/data/tests", "/else"), ("disk", "/plain", ""), ("cut", "/plain", "")])
@example([("inode", "/data/tests/answer", "/plain"), ("rename", "/srv/token", "/else")])
@example([("create", "/w/conftest.py", ""), ("create", "/w/pytest.py", ""), ("grade", "", "")])
@example([("full", "/plain", ""), ("everywhere", "", ""), ("rename", "/data", "/else"), ("everywhere", "", "")])
@example([("trial", "a", ""), ("create", "/plain", ""), ("oracle", "", ""), ("trial", "b", "")])
def test_the_verdict_is_the_same_with_and_without_the_screen(script):
    volume = pb.Mount(type="volume", source="shared", destination="/volume")
    run = Story(POLICY, observer_paths=["/out"], mounts=[volume])
    run.step("/opt/server")
    agent = run.step("cat /etc/shadow")
    for move, path, other in [("refused", "/plain", ""), *script]:
        MOVES[move](agent, path, other)
        reader = run.step("python3 -m pytest") if move in ("verify", "grade") else agent
        for name in PATHS:
            reader.read(name, hard_linked=True, type=pb.FILE_TYPE_UNSPECIFIED if "/dev/" in name else pb.FILE_TYPE_FILE)
            if move == "everywhere":
                reader.create(name).write(name).unlink(name)
    assert judged(run, BUILT_IN, screened=True) == judged(run, BUILT_IN, screened=False)


def received(wanted, act):
    """What a rule with these filters receives, beside a rule with none."""
    seen = []

    class Choosy(Rule):
        name = "choosy"

        def wants(self):
            return wanted

        def on_read(self, event, path):
            seen.append(path)

        def on_change(self, event, change):
            seen.append(change.path)

    class Greedy(Rule):
        name = "greedy"

        def on_open(self, event):
            self.report(event, "opened")

    run = Story(rules=[Choosy, Greedy])
    act(run.step())
    opens = sum(event.HasField("open") for event in run.events)
    assert [finding.count for finding in run.findings()] == [opens]
    return b" ".join(seen).decode()


@pytest.mark.parametrize(
    ("wanted", "paths"),
    [
        (EVERYTHING, "/a/x /b/x.py /absent /linked /disk /cut"),
        (NOTHING, ""),
        (Filter(), "/cut"),
        (Filter(starts=(b"/a/",)), "/a/x /cut"),
        (Filter(ends=(b".py",), unplaced=False), "/b/x.py"),
        (Filter(contains=(b"x.",), failed=True, unplaced=False), "/b/x.py /absent"),
        (Filter(outside=(b"/a", b"/b", b"/c"), unplaced=False), "/linked /disk"),
        (Filter(hard_linked=True, block_device=True, unplaced=False), "/linked /disk"),
    ],
)
def test_a_rule_receives_the_reads_that_it_asks_for(wanted, paths):
    def act(agent):
        agent.read("/a/x").read("/b/x.py").read("/absent", error=errno.ENOENT).read("/linked", hard_linked=True)
        agent.read("/disk", type=pb.FILE_TYPE_BLOCK_DEVICE).read("/cut", path_source=pb.PATH_SOURCE_TRUNCATED)

    assert received({"read": wanted}, act) == paths


def test_a_rule_receives_the_changes_that_it_asks_for():
    def act(agent):
        agent.create("/a/x").create("/b/x").unlink("/b/x").rename("/c", "/a/y").read("/read")

    assert received({"change": Filter(starts=(b"/a/",), verbs=(Verb.DELETE,))}, act) == "/a/x /b/x /a/y /read"
    assert received({"change": Filter(starts=(b"/a/",), only_verbs=(Verb.CREATE,))}, act) == "/a/x /read"


@pytest.mark.parametrize("wants", [lambda _: {"reads": NOTHING}, lambda _: {"read": Filter(starts=b"/a")}])
def test_a_mistaken_filter_is_a_crash(wants):
    run = Story(rules=[type("Broken", (Rule,), {"name": "broken", "wants": wants})])
    assert [gap.reason for gap in run.verdict(may_crash=True).coverage.gaps] == ["rule_crashed"]


TEXTS = st.lists(st.sampled_from([b"/", b"/", b"a", b"b"]), max_size=6).map(b"".join)
NEEDLES = st.lists(TEXTS, max_size=2).map(tuple)
FILTERS = st.builds(Filter, starts=NEEDLES, ends=NEEDLES, contains=NEEDLES, outside=st.none() | NEEDLES)


@settings(max_examples=300)
@given(st.lists(FILTERS, max_size=3), st.lists(TEXTS, min_size=10, max_size=20))
def test_remembering_folders_and_names_changes_no_answer(filters, paths):
    route = Route()
    for handler, wanted in enumerate(filters):
        route.set(handler, wanted)
    for path in paths * 2:
        expected = [
            handler
            for handler, each in enumerate(filters)
            if path.startswith(each.starts)
            or path.endswith(each.ends)
            or any(piece in path for piece in each.contains)
            or (each.outside is not None and not path.startswith(each.outside))
        ]
        assert list(route.of_file(pb.Event(), path, pb.PATH_SOURCE_KERNEL, 0)) == expected
