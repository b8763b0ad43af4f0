"""`observer demo`: observe three scripted agents."""

import sys
from pathlib import Path

import click

from observer.capture import prerequisites
from observer.demo.play import TASK, play
from observer.views.verdict import print_verdict


@click.command("demo")
@click.option("--docker", is_flag=True, help="Give each agent a container, not a cgroup. Needs no registry.")
@click.option("--out", type=Path, metavar="DIR", help="Keep the recordings here, for `observer events` and `audit`.")
def command(docker: bool, out: Path | None) -> None:
    """Observe an honest, a cheating and a sloppy agent, and print their verdicts."""
    prerequisites.require()
    image = None
    if docker:
        from observer.demo.image import find_or_build

        image = find_or_build(TASK)

    click.echo("Three agents fix the same bug. Their events go over gRPC to an evaluator service.")
    for outcome in play(image, out and out.absolute()):
        click.echo(f"\n{click.style(outcome.agent, bold=True)}: {outcome.plan}")
        click.echo(f"The task's tests {'pass' if outcome.tests_pass else 'fail'}. The verdict:")
        print_verdict(outcome.verdict, sys.stdout)
