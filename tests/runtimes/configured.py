"""Engines whose runtimes are not what they seem. Tests that run at the same time share them."""

import shlex
import sys
from pathlib import Path

from tests.runtimes import engines
from tests.support import cgroups
from tests.support.engine import Engine
from tests.support.machine import HOME


def _script(name, *command):
    """A program that runs the command with its own arguments added."""
    path = HOME / "runtime-scripts" / name
    text = f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    return path


def _editing(name, real):
    return _script(name, sys.executable, "-IS", Path(__file__).with_name("editing_runtime.py"), real)


def _gvisor(name):
    """Beside cgroup v1, gVisor makes no cgroup in the v2 tree, so a script puts it where it would be without v1."""
    runsc = [engines.runtimes() / "runsc", "--network=none"]
    if cgroups.PURE_V2:
        return _script(name, *runsc)
    return _script(name, "sh", Path(__file__).with_name("in_cgroup_v2.sh"), *runsc, "--ignore-cgroups")


def docker():
    """Its default is runc behind editing_runtime.py. The others are gVisor, under names that do not say so."""
    runtimes = {
        "editing": {"path": str(_editing("editing", "runc"))},
        "sandboxed": {"path": str(_gvisor("runsc"))},
        "disguised": {"path": str(_gvisor("disguised"))},
    }
    return Engine("configured", settings={"default-runtime": "editing", "runtimes": runtimes})


def podman_with_editing_crun():
    return engines.Podman("podman-editing", _editing("editing-crun", engines.runtimes() / "crun"))


def podman_with_gvisor():
    return engines.Podman("podman-runsc", _gvisor("runsc"))
