"""`observer mark`: tell the observer what the harness knows."""

from typing import get_args

import click

from observer.cli.options.connecting import client_options
from observer.client import Client
from observer.client.calls import Phase
from observer.errors import InputError


@click.command("mark")
@click.argument("sandbox")
@click.option("--phase", type=click.Choice(get_args(Phase), case_sensitive=False), help="The phase that begins.")
@click.option("--completion", type=click.FloatRange(0, 1), metavar="X", help="The trial's reward, from 0 to 1.")
@click.option("--meta", multiple=True, metavar="KEY=VALUE", help="A fact such as model=NAME. May be repeated.")
@click.option("--trial", metavar="ID", help="The trial that the sandbox belongs to from now on.")
@click.option("--step", metavar="NAME", help="A name for the steps that start from now on. '' ends it.")
@click.option("--policy", metavar="FILE", help="The task's own policy, applied over the run's from now on. '' ends it.")
@client_options
def command(
    client: Client,
    sandbox: str,
    phase: Phase | None,
    completion: float | None,
    meta: tuple[str, ...],
    trial: str | None,
    step: str | None,
    policy: str | None,
) -> None:
    """Tell the observer of a phase, a reward or facts. SANDBOX is a container's name or id, or a run id.

    When this returns, all that the sandbox did before belongs to the old phase. A run that has ended can still be
    marked, which revises its verdict.

    To report an error of the harness, give --meta harness_error=TYPE. If the trial never had a sandbox, give '' as
    SANDBOX and name the trial with --trial.
    """
    facts = {}
    for pair in meta:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise InputError(f"--meta {pair!r} is not KEY=VALUE; write it like --meta model=NAME")
        facts[key] = value
    if policy:
        from observer.policy.loader import load_task_policy

        policy = load_task_policy(policy)
    client.mark(sandbox, phase=phase, completion=completion, meta=facts, trial=trial, step=step, policy=policy)
