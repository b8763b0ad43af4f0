"""What `observer watch` says at its end, and how it finds a harness under sudo."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from observer.review import read_review
from tests.support.cgroups import V2_ROOT
from tests.support.machine import OBSERVER

UID = 54321


@pytest.fixture
def watch(engine, exits, tmp_path):
    """watch(OPTIONS, COMMAND) sees only the containers that `$RUN`, in COMMAND, starts."""
    docker_parent, cgroup_parent = exits.enter_context(engine.scratch_cgroup())
    box, image = f"{uuid.uuid4().hex}__env-main-1", engine.image("tiny")
    run = f"docker run --rm --network=none --cgroup-parent={docker_parent} --name={box}"
    given = {"RUN": f"{run} {image}", "DOCKER_RUN": run, "IMAGE": image, "BOX": box}

    def watch(options, *command, under=(), cwd=tmp_path, **variables):
        line = [*under, OBSERVER, "watch", "--workers=1", f"--cgroup-parent={cgroup_parent}", *options.split(), "--"]
        environment = os.environ | engine.environment | given | variables
        return subprocess.run([*line, *command], cwd=cwd, env=environment, capture_output=True, text=True, check=False)

    watch.cgroup = V2_ROOT / cgroup_parent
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


def graded(agent, reward):
    """A harness that names its trial by a label, grades it, and prints what the API then says of it."""
    ask = "from observer.client import Client; c = Client(); print(c.trial_verdict('t').gate, len(c.runs(trial='t')))"
    script = f"""$DOCKER_RUN --label=observer.trial=t $IMAGE {agent}
        {OBSERVER} mark $BOX --completion {reward}; {sys.executable} -c "{ask}" """
    return "sh", "-c", script


def test_a_retry_replaces_the_earlier_attempt_and_a_plain_repeat_warns(watch, tmp_path):
    (tmp_path / "policy.yaml").write_text("files: {protected: [/answer]}")
    options = "--all --policy policy.yaml"
    first = watch(options, *graded("mkdir /answer", 1))
    assert first.stdout == "fail 1\n" and "already had runs" not in first.stderr, first.stderr

    repeat = watch(options, *graded("true", 1))
    assert repeat.stdout == "fail 1\n", repeat.stderr
    assert "observer: t already had runs in observer-runs" in repeat.stderr and "--retry" in repeat.stderr

    for attempt, reward in (("t.retry1", 1), ("t.retry2", 0.5)):
        retry = watch(f"{options} --retry", *graded("true", reward))
        assert retry.stdout == "pass 1\n" and "already had runs" not in retry.stderr, retry.stderr
        assert "holds others" not in retry.stderr
        assert "an earlier attempt of t failed the gate" in retry.stderr
        assert json.loads((tmp_path / "observer-runs/trials" / attempt / "verdict.json").read_text())["gate"] == "pass"
    review = read_review([tmp_path / "observer-runs"])
    assert [(trial.id, trial.corrected) for trial in review.trials] == [("t", 0.5)]
    assert [attempt.gate for attempt in review.trials[0].earlier] == ["fail", "pass"]


def test_the_summary_says_when_the_folder_holds_other_trials(watch):
    first, second = (watch("--all", "sh", "-c", f"$DOCKER_RUN --label=observer.trial={n} $IMAGE true") for n in "XY")
    assert "  trial      X\n" in first.stderr
    assert "holds others" not in first.stderr and "To see this again" in first.stderr
    assert "holds others" in second.stderr and "To review the whole folder" in second.stderr


def test_a_retry_replaces_a_trial_that_never_had_a_sandbox(watch, tmp_path):
    watch("--all", OBSERVER, "mark", "", "--trial", "a/b", "--meta", "harness_error=no image")
    assert [trial.standing for trial in read_review([tmp_path / "observer-runs"]).trials] == ["rerun"]
    watch("--all --retry", "sh", "-c", f"$RUN true; {OBSERVER} mark $BOX --trial a/b --completion 1")
    trials = read_review([tmp_path / "observer-runs"]).trials
    assert [(trial.name, trial.standing) for trial in trials] == [("a/b.retry1", "clean")]


def test_another_engines_containers_do_not_spoil_the_end(watch, exits, tmp_path):
    """The engine is given some seconds to claim each container, and new ones keep coming meanwhile."""
    strangers = """while [ ! -e stop ]; do
        folder=$0/$(od -An -N32 -tx1 /dev/urandom | tr -d ' \\n'); mkdir $folder
        sh -c 'echo $$ >$0/cgroup.procs; exec chroot . /busybox sleep 0.2' $folder
    done"""
    shutil.copy(shutil.which("busybox"), tmp_path)
    exits.enter_context(subprocess.Popen(["sh", "-c", strangers, watch.cgroup], cwd=tmp_path))
    exits.callback((tmp_path / "stop").touch)
    done = watch("--all --check", "sh", "-c", "$RUN true")
    assert done.returncode == 0 and "not recorded" not in done.stderr, done.stderr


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
