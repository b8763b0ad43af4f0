"""What `observer watch --harness` knows of each harness."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from observer.integrations.command_lines import option_values, with_harbor_plugin

Command = Sequence[str]

_WRAPPERS = re.compile(r"python[\d.]*|uvx?|pipx|poetry|pdm|pixi|conda|(micro)?mamba|env|nice|nohup|stdbuf|time(out)?")
_WRAPPERS_OPTIONS = ("--from", "--with", "--spec", "--project", "--directory", "-n", "--name")


@dataclass(frozen=True)
class Harness:
    name: str
    programs: tuple[str, ...]
    """The names of its commands, and of the modules that `python -m` runs."""
    containers: tuple[str, ...]
    """Globs on the names of its containers."""
    profile: Callable[[Command], str]
    in_docker: str
    """How to make it use Docker."""
    plugin_advice: str | None = None
    """Says why its plugin may not have loaded.

    None for a harness without plugins, whose results are matched instead.
    """
    prepare: Callable[[Command], Command] = tuple
    """Changes the words after the program's name."""
    results: Callable[[Command], list[Path]] = lambda words: []
    """Where a harness without a plugin leaves its results, given the words after the program's name."""

    def split(self, command: Command) -> tuple[Command, Command] | None:
        """The words up to the program's name, and those after it. None if the command does not name the program.

        A wrapper such as `uv run` or `env` may come first, with options whose values name the program too.
        """
        for place, word in enumerate(command):
            is_value = place and command[place - 1] in _WRAPPERS_OPTIONS
            if _program(word) in self.programs and not is_value:
                return command[: place + 1], command[place + 1 :]
            if not _WRAPPERS.fullmatch(_program(command[0])):
                break
        return None


def _program(word: str) -> str:
    """The program's name in a word, without its folder or a version, which `uvx` takes as in harbor@0.26.0."""
    return "" if "=" in word else os.path.basename(word).partition("@")[0]


def _mini_results(words: Command) -> list[Path]:
    if output := _option(words, "-o", "--output"):
        return [Path(output)]
    if words[:1] and words[0] in ("swebench", "programbench"):
        return [Path()]
    settings = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return [Path(os.environ.get("MSWEA_GLOBAL_CONFIG_DIR") or f"{settings}/mini-swe-agent")]


def _swe_bench_results(words: Command) -> list[Path]:
    """mini-swe-agent keeps its trajectories beside its predictions."""
    logs = Path("logs/run_evaluation", _option(words, "--run-id", "--run_id", "-id") or "run")
    predictions = Path(_option(words, "--predictions", "--predictions_path", "-p") or "")
    return [logs, predictions.parent] if predictions.name == "preds.json" else [logs]


def _option(words: Command, *flags: str) -> str | None:
    return next((words[place][len(flag) :] for place, flag in reversed(list(option_values(words, *flags)))), None)


HARNESSES = {
    harness.name: harness
    for harness in (
        Harness(
            "harbor",
            programs=("harbor", "harbor.cli.main"),
            containers=("*__env-*", "*__verifier__*"),
            profile=lambda command: "harbor",
            in_docker="Harbor's --env is docker",
            plugin_advice="only `harbor run`, `job start` and `job resume` load plugins; in a script, add "
            "`--plugin observer` to them, and add to PYTHONPATH without replacing it",
            prepare=with_harbor_plugin,
        ),
        Harness(
            "inspect",
            programs=("inspect", "inspect_ai"),
            containers=("inspect-*",),
            profile=lambda command: "inspect",
            in_docker='the task has sandbox="docker"',
            plugin_advice="check that a sample ran and that its log is a local file; in a script, add to PYTHONPATH "
            "without replacing it",
        ),
        Harness(
            "mini-swe-agent",
            programs=("mini", "mini-swe-agent", "mini-extra", "mini-e", "minisweagent"),
            containers=("minisweagent-*",),
            profile=lambda command: "swe-bench" if {"swebench", "swebench-single"} & {*command} else "shortcuts",
            in_docker="its environment class is docker",
            results=_mini_results,
        ),
        Harness(
            "swe-bench",
            programs=("swebench", "swebench.harness.run_evaluation"),
            containers=("sweb.eval.*",),
            profile=lambda command: "swe-bench",
            in_docker="it grades on this machine",
            results=_swe_bench_results,
        ),
    )
}


def recognise(command: Command) -> Harness | None:
    """The harness whose program the command names first. In `mini-extra swebench`, that is mini-swe-agent."""
    places = {name: len(parts[0]) for name, harness in HARNESSES.items() if (parts := harness.split(command))}
    return HARNESSES[min(places, key=places.__getitem__)] if places else None
