"""Quantities and commands, as every view spells them."""

import re
from collections.abc import Sequence

from observer.evaluator.verdict import CommandSummary, StepSummary
from observer.text import clip, printable, signal_name

_PLAIN_WORD = re.compile(r"[^\s'\"]+")


def command_line(argv: Sequence[bytes], limit: int = 300) -> str:
    """Joins arguments into a line that is safe to show. Quotes show where an argument ends, but not for a shell."""
    words = (printable(word[: limit * 4]) for word in argv[:limit])
    return clip(" ".join(map(_quoted, words)), limit)


def _quoted(word: str) -> str:
    return word if _PLAIN_WORD.fullmatch(word) else f'"{word}"' if "'" in word else f"'{word}'"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1000 or unit == "GiB":
            break
        count /= 1024
    return f"{count:.{int(count < 10 and unit != 'B')}f} {unit}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def result(work: CommandSummary | StepSummary) -> str:
    """How a command or a step ended. A typed command that ran only built-ins has no known status, so it is "done"."""
    is_silent = work.finished is not None and work.code is None and not work.signal
    return "done" if is_silent else ending(work.code, work.signal)


def result_and_time(work: CommandSummary | StepSummary) -> str:
    return result(work) + ("" if work.finished is None else f" after {duration(work.finished - work.started)}")


def stopping(action: str, rule: str, delay_seconds: float, failure: str | None) -> str:
    """What `--on-violation` did, as a sentence with no capital or full stop."""
    if failure:
        return printable(f"the observer could not {action} the sandbox after a violation of {rule}: {failure}")
    did = {"pause": "paused", "kill": "killed"}.get(action, "stopped")
    return printable(f"the observer {did} the sandbox {duration(delay_seconds)} after a violation of {rule}")


def ending(code: int | None, killer: int | None) -> str:
    """How a process or a step ended."""
    if killer:
        return f"killed by {signal_name(killer)}"
    return "running" if code is None else f"exit {code}"
