"""The names of a trial's attempts: TRIAL for the first, TRIAL.retry1 for the second, and so on."""

import re
from collections.abc import Collection

_RETRY = re.compile(r"(.+)\.retry([0-9]{1,9})", re.DOTALL)


def attempt_name(trial: str, earlier_attempts: int) -> str:
    return f"{trial}.retry{earlier_attempts}" if earlier_attempts else trial


def attempt_of(name: str) -> tuple[str, int]:
    """The trial's id, and how many attempts came before this one."""
    return (found[1], int(found[2])) if (found := _RETRY.fullmatch(name)) else (name, 0)


def replaced(names: Collection[str]) -> list[str]:
    """Those of the attempts whose trial has a later attempt among them."""
    last = dict(sorted(map(attempt_of, names)))
    return sorted(name for name in names if attempt_of(name)[1] < last[attempt_of(name)[0]])
