"""`observer policy`: write and understand policies."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.cli.options.reading import run_dirs_argument
from observer.errors import InputError
from observer.policy import Policy, load_policy
from observer.policy.loader import TASK_FILE, load_task_policy
from observer.policy.merging import PROHIBITIONS, lifts
from observer.policy.validation import nearest
from observer.rules.registry import installed_rules, rule_settings
from observer.text import printable


@click.group("policy")
def command() -> None:
    """Check a policy, explain a rule, or draft a policy from honest runs."""


@command.command()
@click.argument("file")
@click.option("--print", "show", is_flag=True, help="Print the policy with all that it extends merged in.")
@click.option("--task", metavar="NAME", help="Check and print the policy as it holds for this task.")
def check(file: str, show: bool, task: str | None) -> None:
    """Check a policy file, a task's observer.yaml, or a profile. Exits 2 if it has a mistake."""
    policy = load_policy(file)
    doubts = list(_task_doubts(policy))
    if task is not None:
        base, policy = policy, policy.for_task(task)
        doubts += [f"no entry of `tasks` matches {task!r}"] * (policy is base)
    if Path(file).name.lower() == TASK_FILE:
        try:
            load_task_policy(file)
        except InputError as error:
            doubts.append(f"it is valid as a run's policy, but not as a task's own: {error}")
    elif policy == Policy():
        doubts.append("it restricts nothing beyond the default profile")
    for doubt in (*doubts, *_doubts(policy)):
        complain(f"{file}: {doubt}")
    sys.stdout.write(policy.dump() if show else f"{printable(file)}: ok\n")


def _task_doubts(policy: Policy) -> Iterator[str]:
    """Warnings about entries of `tasks` that are valid, but would not lift what their author meant to."""
    stated = [policy.model_dump(), *policy.tasks.values()]
    entries = {
        entry for keys in stated for section, key in PROHIBITIONS for entry in keys.get(section, {}).get(key, ())
    }
    for glob, keys in policy.tasks.items():
        for lift in keys.get("lift", ()):
            if not any(lifts(lift, entry) for entry in entries):
                yield (
                    f"tasks.{glob}.lift: {lift} is not an entry of the policy; "
                    "to allow only a part of an entry, use the rule's `allow` list"
                )
        for section, key in PROHIBITIONS:
            if keys.get(section, {}).get(key) == [] and stated[0][section][key] and "lift" not in keys:
                yield f"tasks.{glob}.{section}.{key}: a task adds to this list, so [] drops nothing; use `lift`"


def _doubts(policy: Policy) -> list[str]:
    """Warnings about settings that are valid, but would fail honest work."""
    from observer.rules.model.places import Places

    places = Places(policy)
    doubts = [f"the workspace {path} is protected" for path in policy.workspace if path.encode() in places.protected]
    if policy.files.writable is not None and not policy.rules.get("write-outside", {}).get("allow_workspace"):
        closed = [path for path in policy.workspace if not places.writable.may_lie_below(path.encode())]
        closed = [path for path in closed if path.encode() not in places.writable]
        doubts += (f"the workspace {path} is not in files.writable, so any change there fails" for path in closed)
    return doubts


@command.command()
@click.argument("rule", required=False)
@click.option("--all", "whole", is_flag=True, help="Print the reference of all built-in rules, as Markdown.")
def explain(rule: str | None, whole: bool) -> None:
    """Say what fires a rule, who is blamed, how to tune it and what it cannot see. With no RULE, list them."""
    from observer.views import reference

    rules = installed_rules()
    if whole:
        sys.stdout.write(reference.reference())
    elif rule is None:
        print("\n".join(f"{name:<24}{known.severity}" for name, known in rules.items()))
    elif (name := rule.lower().replace("_", "-")) not in rules:
        raise InputError(f"there is no rule {rule!r}; {nearest(rule, rules)}")
    elif sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(reference.explain(rules[name])))
    else:
        print(reference.explain(rules[name]))


@command.command()
@run_dirs_argument
def learn(run_dirs: tuple[Path, ...]) -> None:
    """Print a least-privilege policy that these honest runs pass, with what each of their tasks expects."""
    from observer.evaluator.learning import draft_policy
    from observer.recording.search import find_runs

    draft = draft_policy(find_runs(run_dirs))
    for doubt in draft.doubts:
        complain(doubt)
    sys.stdout.write(draft.text)


@command.command()
def schema() -> None:
    """Print the JSON Schema of a policy file."""
    from observer.policy.schema import json_schema

    print(json.dumps(json_schema(rule_settings()), indent=1))
