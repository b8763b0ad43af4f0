from tests.support.builders import Story
from tests.support.samples import holds, pipe, socket, waits


def captured(*, child_holds=True, command_exits=True, reader_holds=()):
    run = Story()
    reader = holds(run.step("python3 run.py"), *reader_holds)
    command = holds(reader.spawn("sh -c x"), pipe(1, 7, write=True))
    holds(command.spawn("server"), pipe(2, 7 if child_holds else 8, write=True))
    if command_exits:
        command.exit()
    waits(reader, pipe(3, 7, read=True))
    return run


def test_a_background_child_stalls_the_reader():
    run = captured()
    assert not run.wait(2).found("held-pipe")
    assert [(f.blame, f.count, f.chain[-1]) for f in run.wait(9).findings("held-pipe")] == [("agent", 1, "server")]


def test_redirected_output_a_running_command_and_a_supervisor():
    for run in (captured(child_holds=False), captured(command_exits=False), captured(reader_holds=[socket(80)])):
        assert not run.wait(9).found("held-pipe")


def test_a_whole_pipeline_in_the_background():
    run = Story()
    shell = run.step("bash -c x")
    holds(shell.spawn("server"), pipe(1, 7, write=True))
    waits(shell.spawn("tee log"), pipe(0, 7, read=True))
    shell.exit()
    assert not run.wait(9).found("held-pipe")


def test_a_pipeline_under_a_daemon():
    run = Story()
    client = run.step("tmux new")
    pane = client.fork().spawn("bash")
    client.exit()
    holds(pane.spawn("make"), pipe(1, 7, write=True))
    waits(pane.spawn("tail"), pipe(0, 7, read=True))
    assert not run.wait(9).found("held-pipe")
