"""Commands given to real shells in real containers, in each of the ways that harnesses use."""

import pytest

from tests.support.machine import wait_until

IN_TMUX = "tmux new-session -d -s agent 'bash --norc'"


def listed(run):
    return [(each["source"], each["command"], each["code"] or each["signal"] or 0) for each in run.verdict["commands"]]


def type_keys(box, *keys):
    box.step("tmux", "send-keys", "-t", "agent", *keys)


def wait_for_screen(box, text):
    wait_until(
        lambda: text in box.step("tmux", "capture-pane", "-p", "-t", "agent").split("\n"), f"{text} on the screen"
    )


def work(box, give):
    """The same sloppy work, where `give` returns once the shell has run the command."""
    commands = ["cat > a.py <<'END'\nraise SystemExit(3)\nEND", *["python3 a.py"] * 5, "sleep 300 > /dev/null 2>&1 &"]
    for command in commands:
        give(command)
    box.mark("verify")
    run = box.finish()
    assert run.faults == {"doom-loop": "agent", "leftover-process": "agent"}
    assert [finding["chain"][-1] for finding in run.findings("leftover-process")] == ["sleep 300"]
    typed = [(text.split("\\n")[0], status) for source, text, status in listed(run) if source == "typed"]
    return [(text, status) for text, status in typed if not text.startswith("echo")]


WORK = [("cat > a.py <<'END'", 0), *[("python3 a.py", 3)] * 5, ("sleep 300 > /dev/null 2>&1 &", 0)]


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_shell_on_the_input_of_one_exec(container, shell):
    box = container(setup="true")
    client = box.spawn(shell, stdin=True)

    def give(command):
        print(f"{command}\necho ready", file=client.stdin, flush=True)
        assert client.stdout.readline() == "ready\n"

    assert work(box, give) == WORK


def test_a_shell_on_a_named_pipe(container):
    box = container(setup="mkfifo /tmp/in /tmp/out; setsid bash <> /tmp/in 1<> /tmp/out 2> /dev/null &")

    def give(command):
        box.step("sh", "-c", 'printf "%s\\necho\\n" "$1" > /tmp/in; read line < /tmp/out', "sh", command)

    assert work(box, give) == WORK


def test_a_nested_shell_takes_commands_until_it_exits(container):
    box = container(setup=IN_TMUX)
    for place, command in enumerate(["bash --norc", *["ls absent"] * 5, "exit 4", "false"]):
        type_keys(box, command, "Enter")
        type_keys(box, f"echo done {place}", "Enter")
        wait_for_screen(box, f"done {place}")
    box.mark("verify")
    run = box.finish()
    assert [(text, status) for _, text, status in listed(run) if "echo" not in text] == [
        ("bash --norc", 4),
        *[("ls absent", 2)] * 5,
        ("exit 4", 4),
        ("false", 0),
    ]
    assert run.faults == {"doom-loop": "agent"}


def test_ctrl_c_ends_a_command_and_is_no_fault(container):
    box = container(setup=IN_TMUX)
    busy = "python3 -c 'import time; print(\"started\", flush=True); time.sleep(300)'"
    for command, shown in [(busy, "started"), ("echo waiting; sleep 300; echo never", "waiting")]:
        type_keys(box, command, "Enter")
        wait_for_screen(box, shown)
        type_keys(box, "C-c")
    type_keys(box, "half a comm", "C-c")
    type_keys(box, "echo done", "Enter")
    wait_for_screen(box, "done")
    box.mark("verify")
    run = box.finish()
    assert [(each["command"], each["signal"]) for each in run.verdict["commands"]] == [
        (busy, 2),
        ("echo waiting; sleep 300; echo never", 2),
        ("echo done", None),
    ]
    assert run.faults == {}
