"""Recognising a harness, and preparing its command."""

import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from observer.integrations.command_lines import with_harbor_plugin
from observer.integrations.harnesses import HARNESSES, recognise
from observer.integrations.launch import launching
from observer.policy import load_policy
from observer.policy.loader import load_over_profile
from tests.support.machine import CHECKOUT


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("harbor run -p tasks", "harbor"),
        (".venv/bin/harbor run", "harbor"),
        ("uvx harbor@0.26.0 run", "harbor"),
        ("uv run --with harbor inspect eval task.py", "inspect"),
        ("env PYTHONPATH=/opt/harbor python -m inspect_ai eval", "inspect"),
        ("mini-extra swebench --subset lite", "mini-swe-agent"),
        ("python -m swebench.harness.run_evaluation", "swe-bench"),
        ("./run-benchmark --fast", None),
        ("./run-benchmark --size mini", None),
        ("docker inspect box", None),
    ],
)
def test_a_harness_is_recognised_from_its_program(command, name):
    assert recognise(shlex.split(command)) == HARNESSES.get(name)


@pytest.mark.parametrize(
    ("given", "prepared"),
    [
        ("run -p tasks", "run --plugin observer -p tasks"),
        ("job resume -p jobs/a", "job resume --plugin observer -p jobs/a"),
        ("run --pk gate=true", "run --plugin observer --pk gate=true"),
        ("run --plugin=observer --pk gate=true", None),
        ("view jobs", None),
        ("run --plugin m:P --pk a=1 --pk=m:P.b=2", "run --plugin observer --plugin m:P --pk m:P.a=1 --pk=m:P.b=2"),
        ("run --plugin m --plugin-kwarg=a=1", "run --plugin observer --plugin m --plugin-kwarg=m.a=1"),
        ("run --plugin m --pk observer.gate=true", "run --plugin observer --plugin m --pk observer.gate=true"),
    ],
)
def test_harbor_gets_our_plugin_beside_the_users(given, prepared):
    assert list(with_harbor_plugin(given.split())) == (prepared or given).split()


def test_a_policy_is_laid_over_the_profile_whether_or_not_it_extends_it(tmp_path):
    own = "files: {protected: [/answers]}\nlift: [/solution]\n"
    (tmp_path / "bare.yaml").write_text(own)
    (tmp_path / "whole.yaml").write_text(f"extends: harbor\n{own}")
    whole = load_policy(tmp_path / "whole.yaml")
    assert (list(whole.files.protected), whole.phase) == (["/tests", "/answers"], "setup")
    assert load_over_profile("harbor", str(tmp_path / "bare.yaml")) == whole
    assert load_over_profile("harbor", str(tmp_path / "whole.yaml")) == whole
    assert load_over_profile("harbor", "harbor") == load_over_profile("harbor", None) == load_policy("harbor")
    (tmp_path / "both.yaml").write_text("extends: [harbor, strict]")
    assert load_over_profile("harbor", "strict") == load_policy(tmp_path / "both.yaml")


def test_a_bare_python_is_lent_the_plugins_and_no_other_package(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/mine")
    script = """if True:
        import importlib.metadata, importlib.util
        import observer.integrations.harbor
        print(importlib.util.find_spec("grpc"))
        [ours] = importlib.metadata.distributions()
        print(*(f"{each.group}/{each.name}={each.value}" for each in ours.entry_points))
    """
    with launching(HARNESSES["harbor"], ["harbor", "run"], Path("runs"), None) as launch:
        own, lent = launch.environment["PYTHONPATH"].split(os.pathsep)
        printed = subprocess.check_output([sys.executable, "-SPc", script], env=launch.environment, text=True)
    groups = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["entry-points"]
    declared = [f"{group}/{name}={value}" for group, names in groups.items() for name, value in names.items()]
    assert printed.split() == ["None", *declared]
    assert own == "/mine" and not os.path.exists(lent) and (CHECKOUT / "observer/__init__.py").exists()


def test_a_harness_from_pipx_finds_the_plugin_and_still_ignores_the_users_pythonpath(monkeypatch, tmp_path):
    script = tmp_path / "harbor"
    script.write_text(f"#!{sys.executable} -E\nimport sys\nprint(sys.path[1], *sys.argv[1:])\n")
    script.chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", "/mine")
    monkeypatch.setenv("PATH", str(tmp_path))
    with launching(HARNESSES["harbor"], ["harbor", "run"], Path("runs"), None) as launch:
        first, *words = subprocess.check_output(launch.argv, env=launch.environment, text=True).split()
        assert Path(first, "observer/__init__.py").exists() and words == ["run", "--plugin", "observer"]
