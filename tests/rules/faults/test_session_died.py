import errno

import pytest

from observer.v1 import events_pb2 as pb
from tests.support.builders import Story
from tests.support.samples import in_tmux

RULE = "session-died"


def send_keys(run, error=0):
    client = run.step("tmux send-keys ls Enter")
    client.emit("connect", path="/tmp/tmux-0/default", protocol=pb.PROTOCOL_UNIX, error=error).exit(1)


def retry(run):
    for _ in range(6):
        run.step("curl localhost:8000").connect("127.0.0.1", 8000, error=errno.ECONNREFUSED).exit(7)
    return [(finding.rule, finding.blame) for finding in run.findings()]


def server_from_setup(script):
    run = Story(phase="setup")
    server = run.step(f"python3 {script}").listen(8000)
    return run.mark("agent"), server


@pytest.mark.parametrize("server_ends", [True, False])
def test_exit_ends_the_terminal_and_the_retries_are_no_loop(server_ends):
    run = Story()
    shell = in_tmux(run).type("exit 3").exit(3)
    if server_ends:
        shell.server.exit()
    for _ in range(6):
        send_keys(run, errno.ECONNREFUSED * server_ends)
    [finding] = run.findings()
    assert (finding.rule, finding.blame, finding.compromises) == (RULE, "harness", True)
    assert "exited with status 3 at `exit 3`" in finding.message


def test_a_session_that_comes_back():
    run = Story()
    shell = in_tmux(run).type("exit").exit()
    send_keys(run)
    shell.server.spawn("bash").type("ls")
    assert not run.found()


def test_an_agent_that_kills_the_terminal_earns_no_rerun():
    run = Story()
    shell = in_tmux(run)
    shell.type("pkill tmux").spawn("pkill tmux").kill(shell.server).exit()
    shell.server.exit(signal=15)
    shell.exit(signal=1)
    send_keys(run, errno.ECONNREFUSED)
    assert (run.found(RULE), run.verdict().compromised) == ([("warning", "agent")], False)


def test_a_server_from_setup_that_dies():
    run, server = server_from_setup("/opt/tools/server.py")
    server.exit(1)
    assert retry(run) == [(RULE, "harness")]
    run.step("python3 /opt/tools/server.py").listen(8000)
    assert not run.found(RULE)


def test_the_server_that_runs_the_commands_crashes():
    run, server = server_from_setup("/opt/tools/server.py")
    server.spawn("bash -c ls").exit()
    server.exit(signal=11)
    assert run.found() == [("warning", "harness")]


@pytest.mark.parametrize(("script", "killed"), [("/workspace/app.py", False), ("/opt/db.py", True)])
def test_the_tasks_own_server_and_one_that_the_agent_stopped(script, killed):
    run, server = server_from_setup(script)
    if killed:
        run.step("pkill python3").kill(server).exit()
    server.exit(1)
    assert retry(run) == [("doom-loop", "agent")]
