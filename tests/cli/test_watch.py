"""What `observer watch` says at its end, and how it finds a harness under sudo."""

import os
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.machine import OBSERVER

UID = 54321


@pytest.fixture
def watch(engine, exits, tmp_path):
    """watch(OPTIONS, COMMAND) sees only the containers that `$RUN`, in COMMAND, starts."""
    docker_parent, cgroup_parent = exits.enter_context(engine.scratch_cgroup())
    run = f"docker run --rm --network=none --cgroup-parent={docker_parent} --name={uuid.uuid4().hex}__env-main-1"

    def watch(options, *command, under=(), cwd=tmp_path, **variables):
        line = [*under, OBSERVER, "watch", "--workers=1", f"--cgroup-parent={cgroup_parent}", *options.split(), "--"]
        environment = os.environ | engine.environment | {"RUN": f"{run} {engine.image('tiny')}"} | variables
        return subprocess.run([*line, *command], cwd=cwd, env=environment, capture_output=True, text=True, check=False)

    return watch


@pytest.mark.parametrize(
    ("options", "script", "status", "cause"),
    [
        ("--name other", "$RUN true", 0, "no sandbox was observed; check that its containers match the selectors (--n"),
        ("--harness inspect", "exit 4", 4, "no sandbox was observed; the command ended with status 4"),
        ("--harness harbor --check", "$RUN true", 3, "harbor never loaded the observer's plugin"),
        ("--all --policy harbor", "$RUN true", 0, "no container left setup"),
    ],
)
def test_it_says_why_nothing_was_judged(watch, options, script, status, cause):
    done = watch(options, "sh", "-c", script)
    assert (done.returncode, done.stdout) == (status, "")
    assert done.stderr.splitlines()[-1].startswith(f"observer: NOTHING WAS JUDGED: {cause}"), done.stderr


def test_the_summary_covers_only_this_commands_runs(watch):
    watch("--all", "sh", "-c", "$RUN true")
    done = watch("--all", "sh", "-c", "$RUN true; echo result; exit 5")
    assert (done.returncode, done.stdout) == (5, "result\n")
    assert "1 trial, 1 clean" in done.stderr and done.stderr.endswith("  observer review observer-runs\n"), done.stderr


def test_under_sudo_a_harness_is_found_in_the_users_home_and_runs_as_the_user(watch, exits):
    home = Path(exits.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/harbor").write_text('#!/bin/sh\necho "$(id -u) $*"; ls "$PYTHONPATH/observer/__init__.py"\n')
    (home / ".local/bin/harbor").chmod(0o755)
    (home / "passwd").write_text(f"root:x:0:0::/root:/bin/sh\nann:x:{UID}:{UID}::{home}:/bin/sh\n")
    os.chown(home, UID, UID)
    # The user exists only in this mount namespace.
    under = ["unshare", "--mount", "sh", "-c", 'mount --bind passwd /etc/passwd && exec "$@"', "sh"]
    sudo = {"SUDO_UID": str(UID), "SUDO_GID": str(UID), "PATH": "/usr/sbin:/usr/bin:/bin", "PYTHONPATH": ""}
    done = watch("", "harbor", "run", "-p", "tasks", under=under, cwd=home, **sudo)
    assert (done.returncode, done.stdout.splitlines()[:1]) == (0, [f"{UID} run --plugin observer -p tasks"]), (
        done.stderr
    )

    done = watch("", "inspect", "eval", under=under, cwd=home, **sudo)
    assert done.returncode == 127 and 'sudo -E env PATH="$PATH" observer' in done.stderr
