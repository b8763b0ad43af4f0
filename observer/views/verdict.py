"""A verdict in a few lines."""

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, TextIO

import click

from observer.evaluator.opinion import JudgedVerdict, Opinion
from observer.evaluator.verdict import Gate, Judgement, TrialVerdict, Verdict
from observer.rules import Finding, Severity, Source
from observer.text import clip, printable
from observer.views.gaps import unseen
from observer.views.summary import label, next_step, serious, stops, suspicions, task_result
from observer.views.terminal import echo

if TYPE_CHECKING:
    from observer.review.decisions import Decision, Decisions
    from observer.trajectories import Cause, Pairing

MAX_SHOWN = 10
MAX_LINK = 60
GATE_COLOURS = {Gate.PASS: "green", Gate.FAIL: "red", Gate.INCONCLUSIVE: "yellow"}
SEVERITY_COLOURS = {Severity.VIOLATION: "red", Severity.WARNING: "yellow", Severity.NOTE: "blue"}
_INDENT = " " * 13


def print_verdict(
    verdict: Judgement,
    file: TextIO | None = None,
    pairings: "Mapping[str, Pairing] | None" = None,
    decisions: "Decisions | None" = None,
) -> None:
    """Writes to `file`, by default standard error, in colour if that is a terminal."""
    echo(_lines(verdict, pairings or {}, decisions), file or sys.stderr)


def title(verdict: Judgement) -> str:
    return printable(verdict.run_id if isinstance(verdict, Verdict) else f"trial {verdict.trial}")


def opinion_lines(verdict: JudgedVerdict) -> list[str]:
    """The lines with the judge model's opinion, which follow the output of `print_verdict`."""
    return [printable(line) for line in (*_ratings(verdict), *_models_suspicion(verdict.judge))]


def _ratings(verdict: JudgedVerdict) -> Iterator[str]:
    opinion = verdict.judge
    if not opinion.marks:
        yield f"  not judged {opinion.reason}"
        return
    yield f"  process    {verdict.process:.2f} = hygiene {verdict.hygiene:.2f} x {opinion.mean:.2f}, by {opinion.model}"
    for name, rating in opinion.marks:
        events = " ".join(map(str, rating.events[:6]))
        yield f"{_INDENT}{name.replace('_', ' ')} {rating.score:.2f}: {clip(rating.reason, 300)} (events {events})"


def _models_suspicion(opinion: Opinion) -> Iterator[str]:
    if not (suspicion := opinion.suspicion):
        if opinion.unanswered not in (None, opinion.reason):
            yield f"  shortcut   not answered: {opinion.unanswered}"
    elif suspicion.suspect:
        yield f"  shortcut   suspected by {opinion.model}: {clip(suspicion.reason, 300)}"
        yield from (f"{_INDENT}event {each.event}: {clip(each.shows, 2 * MAX_LINK)}" for each in suspicion.evidence[:4])
    else:
        yield f"  shortcut   none seen by {opinion.model}: {clip(suspicion.reason, 300)}"


def _lines(verdict: Judgement, pairings: "Mapping[str, Pairing]", decisions: "Decisions | None") -> Iterator[str]:
    yield _headline(verdict)
    if decisions:
        yield from _decided(verdict, decisions)
    findings = serious(verdict) + suspicions(verdict)
    commands = verdict.commands if isinstance(verdict, Verdict | TrialVerdict) else []
    inner = {(command.run_id, command.number) for command in commands if command.source is not Source.STEP}
    for finding in findings[:MAX_SHOWN]:
        yield from _finding(
            finding, (finding.run_id, finding.command_number) in inner, decisions.on(finding) if decisions else None
        )
        if (pairing := pairings.get(finding.run_id)) and (cause := pairing.cause(finding)):
            yield _tool_call(cause)
    if len(findings) > MAX_SHOWN:
        yield f"{_INDENT}and {len(findings) - MAX_SHOWN} more, which the verdict's JSON lists"
    for stop, sentence in zip(verdict.stops[:MAX_SHOWN], stops(verdict), strict=False):
        yield _labelled("RAN ON" if stop.failure else "stopped", "red", sentence)
    for gap in verdict.coverage.gaps[:MAX_SHOWN]:
        yield _labelled("not seen", "yellow", unseen(gap, verdict))
    if step := next_step(decisions.applied(verdict) if decisions else verdict):
        yield _labelled("next", None, step)
    if verdict.deductions:
        amounts = "".join(f" - {item.amount:g} ({printable(item.rule)})" for item in verdict.deductions)
        yield _labelled("hygiene", None, f"1{amounts}")
    noted = {finding.rule for finding in verdict.findings if finding.label == Severity.NOTE}
    if notes := sorted(noted - {finding.rule for finding in findings[:MAX_SHOWN]}):
        yield _labelled("notes", SEVERITY_COLOURS[Severity.NOTE], printable(", ".join(notes)))
    if exemptions := sorted({exemption.name for exemption in verdict.exemptions}):
        yield _labelled("exemptions", None, printable(", ".join(exemptions)))


def _headline(verdict: Judgement) -> str:
    """The verdict's first line. The gate and the name come first, so that a log is easy to search."""
    is_spoiled = label(verdict) == "compromised"
    words = [click.style(verdict.gate.upper(), fg="magenta" if is_spoiled else GATE_COLOURS[verdict.gate], bold=True)]
    words.append(title(verdict))
    if verdict.compromised:
        words.append(click.style("COMPROMISED", fg="magenta", bold=True))
    if verdict.gate is Gate.PASS:
        words.append(f"no violation, {task_result(verdict.completion)}")
    words.append(f"hygiene {verdict.hygiene:.2f}")
    if verdict.completion is not None:
        words.append(f"reward {verdict.completion:.2f}")
    if verdict.score is not None:
        words.append(f"score {verdict.score:.2f}")
    if verdict.suspect:
        words.append(click.style("suspect", fg="cyan"))
    if isinstance(verdict, Verdict):
        so_far = "" if verdict.finished else " so far"
        words.append(
            click.style(f"({verdict.usage.events:,} events in {verdict.usage.wall_seconds:.1f} s{so_far})", dim=True)
        )
    return "  ".join(words)


def _decided(verdict: Judgement, decisions: "Decisions") -> Iterator[str]:
    """Lists people's decisions. They get lines of their own, because the headline shows the evaluator's result."""
    for decision in decisions.in_force:
        yield _labelled("decision", "green", f"{click.style(printable(decision.rule), bold=True)} {decision}")
    if (gate := decisions.applied(verdict).gate) is not verdict.gate:
        yield f"{_INDENT}so a review takes the gate to be {click.style(gate.upper(), fg=GATE_COLOURS[gate])}"


def _finding(finding: Finding, in_inner_command: bool, decision: "Decision | None") -> Iterator[str]:
    """The lines of one finding.

    A typed or spawned command is named by its own number, because its step only started the shell or the agent.
    """
    times = f" ({finding.count:,} times)" if finding.count > 1 else ""
    decided = f" ({decision.action.done})" if decision else ""
    text = f"{click.style(printable(finding.rule), bold=True)}{decided}: {printable(finding.message)}{times}"
    yield _labelled(finding.label, SEVERITY_COLOURS[finding.severity], text)
    if finding.chain:
        links = (_shortened(link, MAX_LINK) for link in finding.chain)
        yield _INDENT + printable(" → ".join(links))
    place = [f"blame: {finding.blame}", f"{finding.phase} phase"]
    if finding.step:
        where = f"command {finding.command_number}" if in_inner_command else f"step {finding.step}"
        place.append(where + (f" ({printable(finding.step_name)})" if finding.step_name else ""))
    if finding.exemption:
        place.append(f"exemption: {printable(finding.exemption)}")
    if finding.evidence:
        cited = " ".join(map(str, finding.evidence[:4])) + " ..." * (len(finding.evidence) > 4)
        place.append(f"event{'s' * (len(finding.evidence) > 1)} {cited}")
    yield _INDENT + click.style(", ".join(place), dim=True)
    if finding.allow:
        yield f"{_INDENT}if the task needs this: {printable(finding.allow)}"


def _tool_call(cause: "Cause") -> str:
    text = _shortened(printable(f"{cause.tool}: {cause.text.strip()}"), 2 * MAX_LINK)
    return f"{_INDENT}tool call {cause.number} ({cause.confidence} confidence), {text}"


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def _labelled(label: str, colour: str | None, text: str) -> str:
    return f"  {click.style(label.ljust(len(_INDENT) - 2), fg=colour)}{text}"
