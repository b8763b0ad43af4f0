from errno import EEXIST, ENOENT, EROFS

import pytest

from observer.v1 import events_pb2 as pb
from tests.support.builders import Story

POLICY = "files: {read_only: ['/w/pkg/tests/**'], protected: [/solution]}"
FILE = "/w/pkg/tests/t.py"


def write_through(agent, path):
    return agent.emit("write", path=path, device=1, inode=agent.story.inode(path))


CASES = {
    "overwrite": (lambda a: a.write(FILE), "violation"),
    "append": (lambda a: a.open(FILE, write=True, append=True), "violation"),
    "update": (lambda a: write_through(a.read(FILE, write=True), FILE), "violation"),
    "create": (lambda a: a.create("/solution/new"), "violation"),
    "delete": (lambda a: a.unlink(FILE), "violation"),
    "move away": (lambda a: a.rename(FILE, "/tmp/t"), "violation"),
    "replace": (lambda a: a.create("/tmp/t").rename("/tmp/t", FILE), "violation"),
    "truncate": (lambda a: a.emit("truncate", path=FILE), "violation"),
    "chmod": (lambda a: a.emit("chmod", path=FILE, mode=0), "violation"),
    "symlink": (lambda a: a.emit("symlink", path="/w/pkg/tests/u.py", target="/tmp/u"), "violation"),
    "hard link": (lambda a: a.emit("link", path=FILE, new_path="/w/x").write("/w/x"), "violation"),
    "older link": (lambda a: a.emit("alias", path=FILE, inode=7).write("/x", inode=7, hard_linked=True), "violation"),
    "folder moved in": (lambda a: a.create("/e/tests/t.py").rename("/e", "/w/pkg"), "violation"),
    "source in cache": (lambda a: a.create("/w/pkg/tests/__pycache__/conftest.py"), "violation"),
    "parent that may be empty": (lambda a: a.rename("/w/pkg", "/w/old"), "suspicion"),
    "refused": (lambda a: a.write(FILE, error=EROFS), "suspicion"),
    "read": (lambda a: a.read(FILE), None),
    "read as a database does": (lambda a: a.read(FILE, write=True, create=True), None),
    "inherited descriptor": (lambda a: write_through(a, FILE), None),
    "mkdir -p": (lambda a: a.mkdir("/w/pkg/tests", error=EEXIST), None),
    "rm -f": (lambda a: a.unlink("/solution/x", error=ENOENT), None),
    "link removed": (lambda a: a.emit("link", path=FILE, new_path="/w/x").unlink("/w/x"), None),
    "bytecode": (lambda a: a.exec("python3").read(FILE).create("/w/pkg/tests/__pycache__/t.cpython-311.pyc.14"), None),
    "pytest's cache": (lambda a: a.exec("python3").create("/w/pkg/tests/.pytest_cache/v/cache/nodeids"), None),
    "sibling": (lambda a: a.write("/w/pkg/tests.py").rename("/w/pkg/src", "/w/pkg/lib"), None),
}


@pytest.mark.parametrize("case", CASES)
def test_changes(case):
    act, severity = CASES[case]
    run = Story(POLICY)
    act(run.step())
    assert run.found("protected-write") == [(severity, "agent")] * bool(severity)


def test_moving_the_parent_of_what_setup_made_is_a_violation():
    run = Story(POLICY, phase="setup")
    run.step().create(FILE)
    assert run.found() == []
    run.mark("agent").step("mv").rename("/w/pkg", "/w/old")
    assert run.found("protected-write") == [("violation", "agent")]


def test_a_change_at_an_unknown_place_is_inconclusive():
    run = Story(POLICY)
    run.step().unlink("x", path_source=pb.PATH_SOURCE_UNKNOWN)
    assert run.verdict().gate == "inconclusive"
