"""An image of another architecture gets the same recording and the same verdict as a native one."""

import shlex

import pytest

from observer.rules.model.programs import Program
from observer.v1.events_pb2 import Exec
from tests.runtimes import emulators
from tests.support.scenario import Daemon

pytestmark = pytest.mark.portable

POLICY = """
    commands: {deny: ["wget *"]}
    files: {protected: [/etc/group]}
    harness: {verifier_commands: [/bin/sh /workspace/eval.sh]}
"""
WORK = """
    printf '#!/bin/sh -e\\nnot-a-command\\n' >script; /bin/chmod +x script; ./script one
    echo '/bin/cat /etc/group' >eval.sh
    cd /bin; ./wget --help
    true
"""
# multiarch/qemu-user-static and Fedora use F, Debian POF, Rosetta OCF, and Docker's tonistiigi/binfmt POCF.
HANDLERS = [("emulator", flags) for flags in ("F", "POF", "OCF", "POCF", "P", "O")] + [("qemu-user", "")]


def play(observer, *flags):
    box = observer.start(image="tiny", command=["/bin/sleep", "3600"], init=False, docker=flags)
    box.step("/bin/sh", "-c", WORK)
    box.step("/bin/sh", stdin="echo typed\n")
    box.step("/bin/sh", "/workspace/eval.sh")
    return box.finish()


def essentials(run):
    """Without flag P the program gets its path as argv[0], so only the base name of that is compared."""
    keys = ("path", "script", "filename", "cwd")
    return {
        "execs": [
            (e["argv"][0].rpartition("/")[2], *e["argv"][1:], *(e[key] for key in keys))
            for e in run.events("exec", error=None)
        ],
        "typed": [event["text"] for event in run.events("shell_input")],
        "complaints": [event["name"] for event in run.events("shell_error")],
        "faults": run.faults,
        "complete": run.verdict["coverage"]["complete"],
    }


def test_the_emulated_program_is_recorded_under_every_kind_of_handler(exits, tmp_path, configured_docker):
    observer, files = Daemon(exits, configured_docker, tmp_path, POLICY), emulators.files()
    native = play(observer)
    expected = essentials(native)
    assert (expected["faults"], expected["typed"]) == ({"command-denied": "agent"}, ["echo typed"])
    assert expected["complaints"] == ["not-a-command"]
    assert not native.events("exec", emulator=bool)
    for name, flags in HANDLERS:
        volumes = [f"--volume={files}/busybox:/bin/busybox:ro", *[f"--volume={files}:{files}:ro"] * ("F" not in flags)]
        with emulators.handler(files / name, flags) as joining:
            run = play(observer, joining, *volumes)
        assert essentials(run) == expected, flags
        assert all(event["emulator"].endswith(name) for event in run.events("exec", error=None)), flags
        if "P" in flags:
            assert [e["argv"] for e in run.events("exec")] == [e["argv"] for e in native.events("exec")]


def test_a_handler_that_the_agent_registers_cannot_pose_as_the_program(observe, workspace):
    emulators.require_private_handlers()
    files = emulators.files()
    register = f"printf %s {shlex.quote(emulators.registration(files / 'emulator', 'POF'))} >own/register"
    script = f"mkdir own && mount -t binfmt_misc none own && {register} && {files}/busybox true"
    run = observe(argv=["unshare", "-Urm", "sh", "-c", script])
    event = run.event("exec", script=str(files / "busybox"))
    assert (event["path"], event["emulator"]) == (str(files / "emulator"), "")


@pytest.mark.parametrize(("emulator", "genuine"), [(b"/usr/bin/qemu-x86_64", True), (b"/tmp/qemu-own", False)])
def test_a_program_is_not_trusted_under_an_emulator_that_the_agent_wrote(emulator, genuine):
    call = Exec(path=b"/usr/bin/git", emulator=emulator)
    assert Program.of(call, [b"git"], 1, by_agent=lambda path: path.startswith(b"/tmp/")).genuine == genuine
