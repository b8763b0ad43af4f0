"""The options of `observer audit --judge`."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any

import click

from observer.cli.messages import complain
from observer.errors import InputError
from observer.judge.digest import DEFAULT_BUDGET, MIN_BUDGET


def judge_options(command: Callable[..., int]) -> Callable[..., int]:
    """Passes `judge: Judge | None`."""

    @click.option(
        "--judge",
        "url",
        metavar="URL",
        help="Also have a judge model rate each run's digest and say whether the work is real, at this "
        "OpenAI-compatible endpoint. OBSERVER_JUDGE_API_KEY holds its key, if it needs one.",
    )
    @click.option("--judge-model", "model", metavar="NAME", help="The judge model to ask.")
    @click.option(
        "--judge-timeout",
        "timeout",
        type=click.FloatRange(0, 86_400, min_open=True),
        default=120,
        metavar="SECONDS",
        help="How long to wait for each run. Default: 120.",
    )
    @click.option(
        "--judge-budget",
        "budget",
        type=click.IntRange(min=MIN_BUDGET),
        default=DEFAULT_BUDGET,
        metavar="BYTES",
        help=f"The digest's size. Default: {DEFAULT_BUDGET}.",
    )
    @click.option(
        "--judge-jobs",
        "at_once",
        type=click.IntRange(1, 256),
        default=4,
        metavar="N",
        help="How many runs to ask about at a time. Default: 4.",
    )
    @click.option(
        "--judge-save",
        "save",
        is_flag=True,
        help="Store each opinion beside its run's verdict, and reuse a stored opinion on the same question.",
    )
    @functools.wraps(command)
    def wrapper(
        url: str | None, model: str | None, timeout: float, budget: int, at_once: int, save: bool, **arguments: Any
    ) -> int:
        if url is None and model is None and not save:
            return command(judge=None, **arguments)
        if not url or not model:
            raise InputError(f"--judge{'-model' * bool(url)} is missing; give --judge URL --judge-model NAME")
        if math.isnan(timeout):
            raise InputError("--judge-timeout is not a number; give it in seconds")
        if arguments["trials"]:
            raise InputError(
                "--judge scores runs, not trials; drop --trials, and give its --json to `observer compare`"
            )
        from observer.judge.endpoint import Judge

        key = os.environ.get("OBSERVER_JUDGE_API_KEY", "")
        judge = Judge(url, model, key=key, timeout=timeout, budget=budget, jobs=at_once, save=save)
        status = command(judge=judge, **arguments)
        for error in judge.unsaved:
            complain(str(error))
        return status

    return wrapper
