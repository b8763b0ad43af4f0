"""The tables that a query can name, and the rows of all but `events`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from observer.review import Review, Trial
from observer.review.decisions import Decision
from observer.review.selection import Selection
from observer.views.stored import with_commands

Row = dict[str, Any]
_YEAR_10000 = 253_402_300_800


def _columns(text: str) -> dict[str, str]:
    """Parses a list of columns. Each is NAME:TYPE, or only NAME if it holds text."""
    return {name: kind or "VARCHAR" for name, _, kind in (column.partition(":") for column in text.split())}


SCHEMA = {
    "trials": _columns(
        "trial job task model standing cause reason gate reward:DOUBLE corrected:DOUBLE hygiene:DOUBLE score:DOUBLE "
        "suspect:BOOLEAN compromised:BOOLEAN run_ids:VARCHAR[] meta:JSON"
    ),
    "findings": _columns(
        "trial task run_id rule severity blame suspect:BOOLEAN compromises:BOOLEAN message count:BIGINT time:TIMESTAMP "
        "phase command_number:BIGINT step:BIGINT step_name pid:BIGINT evidence:BIGINT[] chain:VARCHAR[] exemption "
        "allow decision decided_by decided_at:TIMESTAMP decision_reason"
    ),
    "commands": _columns(
        "trial task run_id command_number:BIGINT command source name step:BIGINT seq:BIGINT pid:BIGINT "
        "processes:BIGINT started:TIMESTAMP finished:TIMESTAMP seconds:DOUBLE code:BIGINT signal:BIGINT"
    ),
    "events": _columns(
        "trial task run_id seq:BIGINT time:TIMESTAMP phase actor command_number:BIGINT program kind pid:BIGINT "
        "process:BIGINT step:BIGINT error path new_path read:BOOLEAN write:BOOLEAN created:BOOLEAN argv:VARCHAR[] "
        "code:BIGINT signal:BIGINT port:BIGINT address name details:JSON"
    ),
    "runs": _columns(
        "run_id trials:VARCHAR[] name image folder gate started:TIMESTAMP wall_seconds:DOUBLE cpu_seconds:DOUBLE "
        "steps:BIGINT processes:BIGINT events:BIGINT environment_hash policy_hash"
    ),
    "decisions": _columns("trial task rule action decided_by decided_at:TIMESTAMP reason in_force:BOOLEAN"),
}


def _trials(selection: Selection) -> Iterator[Row]:
    for trial in selection.review.trials:
        yield {
            **_whose(selection.review, trial),
            **{key: getattr(trial, key) or None for key in ("job", "model", "standing", "cause", "reason")},
            **{key: getattr(trial, key) for key in ("reward", "corrected")},
            **{key: getattr(trial.decided, key) for key in ("gate", "hygiene", "score", "compromised")},
            "suspect": any(each.suspect and not trial.decisions.is_dismissed(each) for each in trial.findings),
            "run_ids": trial.verdict.runs,
            "meta": dict(trial.meta),
        }


def _findings(selection: Selection) -> Iterator[Row]:
    for trial in selection.review.trials:
        for finding in trial.findings:
            row = finding.to_json() | _whose(selection.review, trial) | {"time": _microseconds(finding.time)}
            if decision := trial.decisions.on(finding):
                row |= _signature(decision) | {"decision": decision.action, "decision_reason": decision.reason}
            yield row


def _commands(selection: Selection) -> Iterator[Row]:
    for run in selection.runs:
        verdict, trials = with_commands(run.verdict, run.path) if run.path else run.verdict, selection.trials_of(run)
        for command in verdict.commands:
            if (trial := trials.get(command.part)) and verdict.run_id not in trial.verdict.services:
                started, finished = command.started, command.finished
                yield {
                    **command.model_dump(),
                    **_whose(selection.review, trial),
                    "command_number": command.number,
                    "started": _microseconds(started),
                    "finished": _microseconds(finished),
                    "seconds": finished and round(finished - started, 6),
                }


def _runs(selection: Selection) -> Iterator[Row]:
    for run in selection.runs:
        verdict = run.verdict
        yield {
            **{key: getattr(verdict, key) for key in ("run_id", "name", "image", "gate")},
            **verdict.usage.model_dump(),
            "trials": list(dict.fromkeys(map(selection.review.label, selection.trials_of(run).values()))),
            "folder": run.path and str(run.path),
            "started": _microseconds(verdict.started),
            "environment_hash": verdict.hashes.environment,
            "policy_hash": verdict.hashes.policy,
        }


def _decisions(selection: Selection) -> Iterator[Row]:
    for trial in selection.review.trials:
        for decision in trial.decisions.history:
            yield {
                **_whose(selection.review, trial),
                **_signature(decision),
                **{key: getattr(decision, key) for key in ("rule", "action", "reason")},
                "in_force": any(decision is each for each in trial.decisions.in_force),
            }


def _whose(review: Review, trial: Trial) -> Row:
    return {"trial": review.label(trial), "task": trial.task or None}


def _signature(decision: Decision) -> Row:
    return {"decided_by": decision.by, "decided_at": _microseconds(decision.time.timestamp())}


def _microseconds(seconds: float | None) -> int | None:
    """A stored verdict may come from anywhere, so a time that no clock gives is left empty."""
    return round(seconds * 1e6) if seconds and 0 < seconds < _YEAR_10000 else None


ROWS: Mapping[str, Callable[[Selection], Iterator[Row]]] = {
    "trials": _trials,
    "findings": _findings,
    "commands": _commands,
    "runs": _runs,
    "decisions": _decisions,
}
