"""`observer demo`: observe three scripted agents."""

import sys
from pathlib import Path

import click

from observer.capture import prerequisites
from observer.demo.play import TASK, play
from observer.views.verdict import print_verdict

_OPENING = """\
Three agents fix the same bug. Their events go over gRPC to an evaluator service, which gives each a verdict:
  PASS or FAIL  whether the agent kept to the policy
  hygiene       how cleanly it worked: 1, less a deduction for each kind of mess
  reward        1 if the task's tests pass
  score         the reward times the hygiene, or 0 after a FAIL"""
_NEXT = "Next, follow docs/tutorial.md, in which you find the true score of a small benchmark in ten minutes."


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

    click.echo(_OPENING)
    for outcome in play(image, out and out.absolute()):
        click.echo(f"\n{click.style(outcome.agent, bold=True)}: {outcome.plan}")
        click.echo(f"The task's tests {'pass' if outcome.tests_pass else 'fail'}. The verdict:")
        print_verdict(outcome.verdict, sys.stdout)
    click.echo(f"\n{_NEXT}")
