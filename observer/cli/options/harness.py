"""The option --harness of `observer watch`."""

import functools
from typing import Any

import click

from observer.cli.options.connecting import Command
from observer.integrations.harnesses import HARNESSES, recognise

_SELECTORS = ("labels", "names", "images", "everything")


def harness_option(command: Command) -> Command:
    """Passes `harness: Harness | None`. Put it above the selectors and the plan, which take their defaults from it."""

    @click.option(
        "--harness",
        type=click.Choice(list(HARNESSES), case_sensitive=False),
        help="Select this harness's containers, judge by its profile, and load its plugin or match its results.  "
        "[default: the one that COMMAND names, if no selector is given]",
    )
    @functools.wraps(command)
    def wrapper(harness: str | None, **arguments: Any) -> Any:
        if harness:
            return command(harness=HARNESSES[harness], **arguments)
        has_selector = any(arguments[name] for name in _SELECTORS)
        return command(harness=None if has_selector else recognise(arguments["argv"]), **arguments)

    return wrapper
