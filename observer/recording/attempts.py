"""The names of a trial's attempts: TRIAL for the first, TRIAL.retry1 for the second, and so on."""

import re

_RETRY = re.compile(r"(.+)\.retry([0-9]{1,9})", re.DOTALL)


def attempt_name(trial: str, earlier_attempts: int) -> str:
    return f"{trial}.retry{earlier_attempts}" if earlier_attempts else trial


def attempt_of(name: str) -> tuple[str, int]:
    """The trial's id, and how many attempts came before this one."""
    return (found[1], int(found[2])) if (found := _RETRY.fullmatch(name)) else (name, 0)
