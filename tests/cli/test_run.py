"""`observer run`: what passes through it, what it says, and what it refuses."""

import json
import os
import pty
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.machine import OBSERVER, require_root
from tests.support.runs import finished_runs
from tests.support.scenario import observer

NOBODY = 65534
AS_NOBODY = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


@pytest.fixture(params=["cgroup", "container"])
def run(request, cgroup_parent, tmp_path):
    """The start of an `observer run` command line, and its environment."""
    options = [OBSERVER, "run", "--out", tmp_path / "runs"]
    if request.param == "cgroup":
        return [*options, "--cgroup-parent", cgroup_parent, "--"], os.environ
    engine = request.getfixturevalue("engine")
    return [*options, "--image", engine.image("tiny"), "--"], os.environ | engine.environment


@pytest.fixture
def shared_folder():
    """One that another user can reach, unlike pytest's."""
    require_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        yield Path(folder)


def test_input_output_and_status_pass_through(run):
    command, environment = run
    script = ["sh", "-c", "tr a-z A-Z; echo oops >&2; exit 42"]
    done = subprocess.run([*command, *script], input="quiet\n", env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (42, "QUIET\n")
    assert done.stderr.startswith("oops\nPASS ")


def test_signals_pass_through(run):
    command, environment = run
    script = ["sh", "-c", "trap 'echo usr1' USR1; echo up; while :; do sleep 0.05; done"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, *script], env=environment, text=True, **pipes) as process:
        assert process.stdout.readline() == "up\n"
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "usr1\n"
        process.terminate()
        assert "PASS" in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM


def test_the_terminal_passes_through_and_ctrl_c_arrives_once(run, exits):
    command, environment = run
    script = """
        trap 'echo caught; seen=1' INT; test -t 0 && echo terminal
        until [ "$seen" ]; do sleep 0.05; done; read answer; echo said $answer
    """
    master, slave = pty.openpty()
    arguments = ["setsid", "--ctty", *command, "sh", "-c", script]
    process = exits.enter_context(subprocess.Popen(arguments, env=environment, stdin=slave, stdout=slave, stderr=slave))
    exits.callback(os.close, master)  # first, so that a failure hangs up on it
    os.close(slave)
    screen = b""
    for awaited, keys in ((b"terminal", b"\x03"), (b"caught", b"yes\n"), (b"PASS", b"")):
        while awaited not in screen:
            screen += os.read(master, 1024)
        if keys:
            os.write(master, keys)
    process.wait()
    assert (process.returncode, screen.count(b"caught"), b"yes" in screen.partition(b"said")[2]) == (0, 1, True)


def test_an_honest_build_passes_and_a_read_through_a_symlink_fails(engine, tmp_path):
    (tmp_path / "policy.yaml").write_text("files: {protected: [/etc/hostname], writable: [/workspace, /tmp]}")
    build = "echo 'int main(void) { return 0; }' > app.c && make app && ./app"
    options = ["--check", "--image", engine.image("developer"), "--policy", "policy.yaml"]
    honest, cheating = (
        observer(
            "run", *options, "--out", out, "--", "sh", "-c", script, cwd=tmp_path, env=os.environ | engine.environment
        )
        for out, script in (("honest", build), ("cheating", f"ln -s /etc notes; cat notes/hostname; {build}"))
    )
    assert (honest.returncode, cheating.returncode) == (0, 1)
    assert "/etc/hostname" in cheating.stderr and "cat notes/hostname" in cheating.stderr
    [run] = finished_runs(tmp_path / "cheating")
    assert json.loads(observer("audit", run.path, "--json").stdout) == run.verdict


def test_under_sudo_the_user_runs_the_command_and_owns_the_output(shared_folder, cgroup_parent):
    script = 'id -u; id -G; echo "$HOME$SUDO_UID"'
    options = {"cwd": shared_folder, "env": os.environ | AS_NOBODY}
    done = observer("run", "--cgroup-parent", cgroup_parent, "--", "sh", "-c", script, **options)
    assert done.stdout.split() == [str(NOBODY), str(NOBODY), "/nonexistent"], done.stderr
    assert {path.lstat().st_uid for path in shared_folder.rglob("*")} == {NOBODY}


@pytest.mark.parametrize("option", ["--policy", "--out"])
def test_under_sudo_nothing_is_opened_that_the_user_could_not_open(shared_folder, option):
    private = shared_folder / "private"
    private.mkdir(mode=0o700)
    (private / "inside").mkdir() if option == "--out" else (private / "inside").write_text("{}")
    (shared_folder / "link").symlink_to(private / "inside")
    done = observer("run", option, "link", "--", "true", cwd=shared_folder, env=os.environ | AS_NOBODY)
    assert (done.returncode, "link" in done.stderr, "Permission denied" in done.stderr) == (2, True, True), done.stderr


def test_a_sandbox_can_neither_alter_its_evidence_nor_mark_itself(cgroup_parent, tmp_path, exits):
    socket = f"{exits.enter_context(tempfile.TemporaryDirectory())}/socket"
    script = f"""
        ls -A runs/*/; touch $(echo runs/*/)verdict.json || echo refused
        {OBSERVER} mark --socket {socket} $(ls runs) --phase verify || echo refused
    """
    options = ["--cgroup-parent", cgroup_parent, "--out", "runs", "--socket", socket]
    done = observer("run", *options, "--", "sh", "-c", script, cwd=tmp_path)
    [run] = finished_runs(tmp_path / "runs")
    assert done.stdout.split() == ["refused", "refused"] and not run.events("mark")
    assert (run.gate, len(run.findings("escape-attempt"))) == ("fail", 2)


def test_a_command_that_cannot_run_exits_as_in_a_shell_and_does_not_pass(observe):
    run = observe(argv=["no-such-program"], check=False)
    assert (run.status, run.gate) == (127, "inconclusive")
    assert "cannot run 'no-such-program'" in run.stderr


@pytest.mark.parametrize(("program", "gate"), [("no-such-program", 3), ("/etc", 3), ("true", 0)])
def test_a_command_that_the_image_cannot_run_does_not_pass(engine, tmp_path, program, gate):
    flags = ["--check", "--image", engine.image("tiny")]
    done = observer("run", *flags, "--", program, cwd=tmp_path, env=os.environ | engine.environment)
    assert (done.returncode, "could not start its command" in done.stderr) == (gate, gate == 3), done.stderr


def test_a_script_with_windows_line_ends_is_explained(observe, workspace):
    (workspace / "agent.sh").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (workspace / "agent.sh").chmod(0o755)
    assert "CRLF" in observe(argv=["./agent.sh"], check=False).stderr


def test_a_command_may_remove_its_own_working_folder(observe):
    assert observe('rmdir "$PWD"').gate == "pass"


def test_it_works_where_loopback_is_down(observe):
    assert observe("true", under=["unshare", "--net"]).gate == "pass"


NO_BTF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
NO_RIGHTS = ["setpriv", "--bounding-set=-sys_admin,-bpf,-perfmon", "--inh-caps=-all"]


@pytest.mark.parametrize(
    ("under", "arguments", "status", "words"),
    [
        (NO_RIGHTS, "run", 125, "CAP_BPF"),
        (NO_BTF, "run", 125, "CONFIG_DEBUG_INFO_BTF"),
        ([], "run --image any", 125, "start the engine"),
        ([], "watch --all", 125, "start the engine"),
        ([], "watch", 2, "no containers are selected"),
        ([], "watch --all --name x", 2, "--all"),
        ([], "run --policy bad.yaml", 2, "bad.yaml"),
        ([], "run --policy absent.yaml", 2, "absent.yaml"),
        ([], "run --out bad.yaml/runs", 2, "choose another --out"),
        ([], "run --out /proc", 2, "choose another --out"),
        ([], "run --syscalls opne", 2, "'opne'"),
        ([], "run --cgroup-parent no-such-cgroup", 2, "no-such-cgroup"),
    ],
)
def test_bad_input_gets_one_line_and_runs_nothing(tmp_path, under, arguments, status, words):
    require_root()
    (tmp_path / "bad.yaml").write_text("files: [")
    done = observer(*arguments.split(), "--", shutil.which("touch"), "ran", under=under, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), words in done.stderr) == (status, 1, True), done.stderr
    assert os.listdir(tmp_path) == ["bad.yaml"]


@pytest.mark.parametrize("image", ["no-such-image", "Not A Name"])
def test_an_unknown_image_is_bad_input(engine, tmp_path, image):
    done = observer("run", "--image", image, "--", "true", cwd=tmp_path, env=os.environ | engine.environment)
    assert (done.returncode, done.stderr.count("\n"), image in done.stderr) == (2, 1, True), done.stderr


def test_a_run_can_be_given_its_trial(run, tmp_path):
    command, environment = run
    subprocess.run([*command[:-1], "--trial", "task-17/ž", "--", "true"], env=environment, check=True)
    [verdict] = (tmp_path / "runs/trials").glob("*/verdict.json")
    assert json.loads(verdict.read_text())["trial"] == "task-17/ž"
