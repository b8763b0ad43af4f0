import pytest

from tests.support.builders import Story
from tests.support.samples import holds, pipe, socket, streams, terminal, waits

RULE = "blocked-on-input"
STDIN = pipe(0, 7, read=True)


def waiting(command, *awaited):
    run = Story()
    process = holds(run.step(command, streams=[STDIN]), pipe(5, 8, write=True))
    return run, waits(process, *awaited)


@pytest.mark.parametrize("awaited", [[STDIN], [terminal()], [STDIN, pipe(4, 8, read=True)]])
@pytest.mark.parametrize("command", ["python3 ask.py", "bash -lc 'read x'", "bash -e ask.sh"])
def test_five_seconds_unanswered(command, awaited):
    run, _ = waiting(command, *awaited)
    assert not run.wait(4).found(RULE)
    assert [(finding.blame, finding.count) for finding in run.wait(9).findings(RULE)] == [("agent", 1)]


@pytest.mark.parametrize(
    ("command", "awaited"),
    [
        ("bash --login", [STDIN]),
        ("bash --rcfile /opt/rc -i", [terminal()]),
        ("bash -eo pipefail -s one", [STDIN]),
        ("sleep 60", []),
        ("cat", [pipe(0, 9, read=True)]),
        ("ssh host", [STDIN, socket()]),
        ("expect", [terminal(b"/dev/ptmx")]),
    ],
)
def test_look_alikes(command, awaited):
    assert not waiting(command, *awaited)[0].wait(9).found(RULE)


@pytest.mark.parametrize(("activity", "found"), [("read", 0), ("end_of_input", 1)])
def test_only_an_answer_withdraws_it(activity, found):
    run, process = waiting("python3 ask.py", STDIN)
    run.wait(9)
    streams(process, activity).exit()
    assert len(run.found(RULE)) == found


@pytest.mark.parametrize("interrupted", [False, True])
def test_on_a_terminal_waking_is_an_answer_unless_a_signal_did_it(interrupted):
    run, process = waiting("less log", terminal())
    run.wait(9)
    if interrupted:
        run.emit("signal", signal=2, target=process.number)
    process.exit()
    assert len(run.found(RULE)) == interrupted


@pytest.mark.parametrize(("answers", "found"), [(1, 1), (2, 0)])
def test_a_session_may_idle_between_requests(answers, found):
    run, process = waiting("python3 tool_server.py", STDIN)
    for _ in range(answers):
        waits(streams(process, "read", "wrote"), STDIN)
    assert len(run.wait(9).found(RULE)) == found


def test_an_entrypoint_that_keeps_the_container_alive():
    run = Story()
    waits(run.init.exec("cat"), terminal())
    run.wait(9).step("ls")
    assert not run.wait(9).found(RULE)
