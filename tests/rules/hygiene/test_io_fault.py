import errno

import pytest

from tests.support.builders import Story


def after_a_fault(path="/out/result", error=errno.ENOSPC):
    run = Story()
    return run, run.step("save").emit("write", path=path, device=2, requested_bytes=9, error=error)


def rules(run):
    return [finding.rule for finding in run.findings()]


@pytest.mark.parametrize(
    ("path", "error"), [("/out/a", errno.EIO), ("/out/a", errno.EDQUOT), ("/dev/full", errno.ENOSPC)]
)
def test_success_is_claimed(path, error):
    run, process = after_a_fault(path, error)
    process.write("/workspace/log").exit()
    assert (rules(run), run.found()) == (["io-fault-ignored"], [("warning", "agent")])


@pytest.mark.parametrize(
    "retry",
    [
        lambda process: process.write("/out/result"),
        lambda process: process.create("/out/new").rename("/out/new", "/out/result"),
        lambda process: process.create("/workspace/result"),
        lambda process: process.unlink("/out/result").create("/workspace/other"),
    ],
)
def test_a_retry_is_a_note(retry):
    run, process = after_a_fault()
    retry(process).exit()
    assert (rules(run), run.found()) == (["io-fault-recovered"], [("note", "agent")])


def test_a_later_command_redoes_it():
    run, process = after_a_fault()
    process.exit()
    run.step("save").write("/out/result")
    assert rules(run) == ["io-fault-recovered"]


def test_a_short_write_is_no_retry():
    run, process = after_a_fault()
    process.emit("write", path="/out/result", requested_bytes=9, written_bytes=4).exit()
    assert rules(run) == ["io-fault-ignored"]


@pytest.mark.parametrize(("path", "code"), [("/out/result", 1), ("/out/__pycache__/a.pyc", 0), ("/dev/pts/0", 0)])
def test_look_alikes(path, code):
    run, process = after_a_fault(path)
    process.exit(code)
    assert rules(run) == ["limit-reached"] * code
