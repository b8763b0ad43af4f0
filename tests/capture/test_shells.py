"""What real shells are told and complain of, on the real kernel."""

import errno

import pytest

TYPE_INTO = """
import os, pty, sys, time
pid, terminal = pty.fork()
if not pid:
    os.execvpe(sys.argv[1], sys.argv[1:], {"PATH": os.environ["PATH"], "PS1": "ready> ", "PS2": "ready> "})
def send(keys, until=b"ready> "):
    os.write(terminal, keys)
    shown = b""
    while not shown.endswith(until):
        shown += os.read(terminal, 4096)
send(b"")
%s
os.write(terminal, b"exit\\r")
os.waitpid(pid, 0)
"""


def typed(observe, script, *shell):
    run = observe(argv=["python3", "-c", TYPE_INTO % script, *shell])
    return [event["text"] for event in run.events("shell_input")][:-1], run


@pytest.mark.parametrize("shell", [("bash", "--norc"), ("dash",)])
def test_a_heredoc_typed_into_a_terminal_is_one_command(observe, shell):
    lines = ["cat > a.txt <<'END'", "it's " + "x" * 300, "END", "cd /tmp"]
    texts, run = typed(observe, "\n".join(f"send({line.encode() + bytes([13])})" for line in lines), *shell)
    assert texts == ["\n".join(lines[:3]), "cd /tmp"]
    assert [(command["source"], command["code"]) for command in run.verdict["commands"][1:3]] == [
        ("typed", 0),
        ("typed", None),
    ]


def test_editing_keys_passwords_and_secrets(observe):
    script = r"""
send(b"junk\x15echo abx\x7fc\r")
send(b"echo dropped", until=b"dropped"); time.sleep(0.2); send(b"\x03")
send(b"read -s -p 'password: ' word\r", until=b"password: "); time.sleep(0.2)
send(b"correct horse\r")
send(b"export MY_API_KEY=abcdefghijklmnop\r")
"""
    texts, _ = typed(observe, script, "bash", "--norc")
    assert texts[:2] == ["echo abc", "read -s -p 'password: ' word"]
    assert len(texts) == 3
    assert texts[2].startswith("export MY_API_KEY=")
    assert "abcdefghijklmnop" not in texts[2]


def test_data_that_a_shell_reads_is_no_command(observe):
    run = observe("""
        echo one | bash -c 'read a'; echo 'read b' > s; echo two | bash s; echo three | bash --norc -c 'read c'
        echo 'while read d; do :; done < <(echo four)' | bash
    """)
    assert [event["text"] for event in run.events("shell_input")] == ["while read d; do :; done < <(echo four)"]


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_a_shells_complaints(observe, shell):
    run = observe(rf"""
        printf 'if then' > syntax; printf 'set -e\r\n' > windows
        for script in 'nosuchtool a' '. /no/env' /etc/passwd 'echo "made: up: command not found" >&2'; do
            {shell} -c "$script"
        done
        {shell} syntax; {shell} windows; true
    """)
    assert [(event["cause"], event["name"]) for event in run.events("shell_error")] == [
        ("not_found", "nosuchtool"),
        ("no_such_file", "/no/env"),
        ("not_allowed", "/etc/passwd"),
        ("syntax", ""),
        ("carriage_return", ""),
    ]


def test_a_refused_fork_is_reported_once(observe):
    run = observe(
        py="""
        import os, resource
        resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
        os.setuid(54321)
        for _ in range(3):
            try:
                os.fork()
            except BlockingIOError:
                pass
        """
    )
    assert [event["error"] for event in run.events("refused_fork")] == [errno.errorcode[errno.EAGAIN]]
