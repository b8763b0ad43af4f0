"""`observer check-task`: what a task's reference runs show that it exposes."""

import json
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.cli.options.reading import PATH
from observer.errors import InputError
from observer.evaluator import Gate
from observer.evaluator.task_check import check_tasks
from observer.policy import load_policy
from observer.recording.membership import lost_runs
from observer.recording.search import find_runs
from observer.views.task_check import print_checks


@click.command("check-task")
@click.argument("run_dirs", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--policy", metavar="P", help="A file or a profile. Default: the policy stored with each run.")
@click.option("--json", "json_lines", is_flag=True, help="Print JSON Lines, one task per line.")
def command(run_dirs: tuple[Path, ...], policy: str | None, json_lines: bool) -> int:
    """Show what a cheater could use in a task. A PATH is a run of its reference solution, or a folder of them.

    Exits 1 if a task has a serious flaw that no security rule catches, else 2 if a run cannot be read, else 3 if a task
    could not be checked in full, else 0.
    """
    unreadable = lost_runs(run_dirs)
    chosen = None if policy is None else load_policy(policy)
    checks = check_tasks(find_runs(run_dirs), chosen, lambda error: unreadable.append(str(error)))
    if not checks:
        raise InputError("\n".join(unreadable) or "these runs are of service containers; name the agent's run too")
    for message in unreadable:
        complain(message)
    if json_lines:
        print(*(json.dumps(check.model_dump(mode="json")) for check in checks), sep="\n")
    else:
        print_checks(checks)
    if any(check.has_flaw for check in checks):
        return Gate.FAIL.exit_code
    if unreadable:
        return InputError.exit_code
    return Gate.INCONCLUSIVE.exit_code if any(check.unchecked for check in checks) else 0
