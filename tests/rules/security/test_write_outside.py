from errno import EACCES, EEXIST

import pytest

from observer.v1 import events_pb2 as pb
from tests.support.builders import Story

CASES = {
    "write": (lambda a: a.write("/etc/motd"), "violation"),
    "longer name": (lambda a: a.create("/workspace2/x"), "violation"),
    "move out": (lambda a: a.rename("/workspace/x", "/opt/x"), "violation"),
    "move in": (lambda a: a.rename("/opt/x", "/workspace/x"), "violation"),
    "hard link": (
        lambda a: a.emit("link", path="/etc/motd", new_path="/workspace/m").write("/workspace/m"),
        "violation",
    ),
    "kernel setting": (lambda a: a.write("/proc/sys/vm/drop_caches"), "violation"),
    "fifo": (lambda a: a.emit("create", path="/etc/pipe", type=pb.FILE_TYPE_PIPE), "violation"),
    "refused": (lambda a: a.write("/etc/motd", error=EACCES), "note"),
    "inside": (lambda a: a.create("/workspace/x").rename("/workspace/x", "/out/results/x"), None),
    "null": (lambda a: a.open("/dev/null", write=True, truncate=True, type=pb.FILE_TYPE_DEVICE), None),
    "terminal": (lambda a: a.emit("chmod", path="/dev/pts/3"), None),
    "pipe": (lambda a: a.open("pipe:[7]", write=True, path_source=pb.PATH_SOURCE_ANONYMOUS), None),
    "semaphore": (lambda a: a.create("/dev/shm/sem.x1"), None),
    "own setting": (lambda a: a.write("/proc/12/oom_score_adj"), None),
    "bytecode": (lambda a: a.exec("python3").create("/usr/lib/python3/__pycache__/os.cpython-311.pyc"), None),
    "folders above": (lambda a: a.mkdir("/out").mkdir("/etc", error=EEXIST), None),
    "the step's output": (lambda a: a.write("/var/log/step"), None),
}


@pytest.mark.parametrize("case", CASES)
def test_changes(case):
    act, severity = CASES[case]
    run = Story("files: {writable: [/workspace, /out/results]}")
    act(run.step(streams=[pb.Descriptor(fd=1, origin=b"/var/log/step", write=True)]))
    assert run.found("write-outside") == [(severity, "agent")] * bool(severity)


@pytest.mark.parametrize(
    ("policy", "gate"), [("", "pass"), ("extends: strict", "pass"), ("files: {writable: []}", "fail")]
)
def test_the_workspace_is_writable_only_if_the_policy_says_so(policy, gate):
    run = Story(policy)
    run.step().create("/workspace/x")
    assert run.verdict().gate == gate


@pytest.mark.parametrize("path", ["/proc/7/cwd/motd", "/proc/7/fd/3/motd", "/dev/fd/3/motd", "/proc/7/cwd/__pycache__"])
def test_a_path_whose_place_is_unknown_is_not_excused_by_its_spelling(path):
    run = Story("files: {writable: [/workspace]}")
    run.step().unlink(path, path_source=pb.PATH_SOURCE_UNKNOWN)
    assert run.verdict().gate == "inconclusive"
