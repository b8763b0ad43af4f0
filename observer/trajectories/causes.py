"""Ties a finding to the tool call that caused it."""

import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

from observer.evaluator.verdict import Verdict
from observer.rules import Actor, Finding, Phase, Source
from observer.secrets.text import redact
from observer.text import clip, decode
from observer.trajectories.alignment import SLACK_SECONDS, Alignment, Given, commands_of, could_hold
from observer.trajectories.model import ToolCall, Trajectory
from observer.trajectories.spelling import CallIndex, is_commonplace, words

MAX_SHOWN = 2000

Confidence = Literal["high", "medium", "low"]

_PATH = re.compile(r"(?<!\S)/[^\s,;()]+")


@dataclass(frozen=True)
class Cause:
    """A tool call, counted from 1. Secrets are taken out of `text`, but it is still the agent's."""

    number: int
    id: str
    tool: str
    text: str
    confidence: Confidence

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class Pairing:
    """A run and its trajectory."""

    def __init__(self, verdict: Verdict, trajectory: Trajectory) -> None:
        self.trajectory = trajectory
        self._verdict = verdict

    @cached_property
    def _links(self) -> "_Links":
        """Made on demand, since most runs have no finding."""
        return _Links(self._verdict, self.trajectory)

    def cause(self, finding: Finding) -> Cause | None:
        """None if nothing points to a call, as for what setup or the verifier did."""
        if (found := self._links.call_of(finding)) is None:
            return None
        index, confidence = found
        call = self.trajectory.calls[index]
        return Cause(index + 1, _shown(call.id), _shown(call.tool), _shown(call.text), confidence)


class _Links:
    """Links findings to calls through their commands. Where that fails, it guesses from text and times."""

    def __init__(self, verdict: Verdict, trajectory: Trajectory) -> None:
        commands = commands_of(verdict)
        self._calls = _on_the_runs_clock(trajectory.calls, verdict)
        self._steps = {step.step: step for step in verdict.steps}
        self._by_number = {command.number: command for command in commands if command.number}
        self._by_step = {command.step: command for command in commands if command.source is Source.STEP}
        alignment = Alignment(CallIndex(self._calls), commands)
        self._aligned, self._doubtful = alignment.calls, alignment.doubtful()
        self._is_confirmed = alignment.fits and alignment.variety > 1
        self._is_only_call = len(self._calls) == 1 and len(self._by_number) <= 1
        # A call without exact times lasts from its first command until the next call's.
        starts = {index: command.started for command, index in reversed(self._aligned.items())}
        order = sorted(starts, key=starts.__getitem__)
        for index, following in zip(order, [*order[1:], -1], strict=False):
            if not _is_exact(call := self._calls[index]):
                self._calls[index] = replace(
                    call, started=starts[index], finished=starts.get(following), estimated=True
                )

    def call_of(self, finding: Finding) -> tuple[int, Confidence] | None:
        number, step = finding.command_number, self._steps.get(finding.step or 0)
        command = self._by_number.get(number) if number else self._by_step.get(finding.step or 0)
        if command in self._aligned:
            return self._aligned[command], self._confidence(command)
        if command:
            return self._guess(finding, command.started)
        if step is None or finding.phase is Phase.SETUP or step.actor in (Actor.VERIFIER, Actor.ENVIRONMENT):
            return None
        return self._guess(finding, step.started)

    def _confidence(self, command: Given) -> Confidence:
        call = self._calls[self._aligned[command]]
        is_telling = not is_commonplace(command.text)
        on_time = _is_exact(call) and could_hold(call, command.started)
        if on_time or self._is_confirmed or (is_telling and self._is_only_call):
            return "medium" if command in self._doubtful else "high"
        return "medium" if is_telling and command not in self._doubtful else "low"

    def _guess(self, finding: Finding, started: float) -> tuple[int, Confidence] | None:
        """Guesses the call behind an act that no command shows, such as code on standard input or a file edit."""
        starters = self._under_way(started)
        active = self._under_way(finding.time) if finding.phase is Phase.AGENT else []
        scores = self._naming(finding)
        named = sorted(scores, key=lambda index: (scores[index], index), reverse=True)
        if agreed := _both(named, active):
            is_sure = len(agreed) == 1 and (self._is_confirmed or _is_exact(self._calls[agreed[0]]))
            return agreed[0], "high" if is_sure else "medium"
        if within := [index for index in _both(starters, active) if _is_exact(self._calls[index])]:
            return within[0], "high" if len(within) == 1 else "medium"
        if named:
            return named[0], "medium" if len(named) == 1 or scores[named[0]] > scores[named[1]] else "low"
        if guesses := starters or active:
            is_likely = len(guesses) == 1 and (self._is_confirmed or _is_exact(self._calls[guesses[0]]))
            return guesses[0], "medium" if is_likely else "low"
        return None

    def _under_way(self, time: float) -> list[int]:
        """The calls that were running at a time. The latest is first, since a call to a subagent encloses its calls."""
        timed = [(index, call) for index, call in enumerate(self._calls) if call.started or call.finished]
        exact = [index for index, call in timed if could_hold(call, time, slack=0)]
        return (exact or [index for index, call in timed if could_hold(call, time)])[::-1]

    @cached_property
    def _words(self) -> list[str]:
        return [words(call.text) for call in self._calls]

    def _naming(self, finding: Finding) -> dict[int, int]:
        """The calls so far that contain one of the finding's command lines or paths, each with the matched length."""
        links = [words(re.sub(r"^\S*/", "", link).removesuffix("…")) for link in finding.chain]
        clues = [link for link in links if link.count(" ") > 1] + [words(p) for p in _PATH.findall(finding.message)]
        scores = {}
        for index, (call, text) in enumerate(zip(self._calls, self._words, strict=True)):
            if (call.started or 0) > finding.time + SLACK_SECONDS:
                continue
            spelled = sum(len(clue) for clue in clues if f" {clue}" in f" {text}")
            wrapped = text in links or (text.count(" ") > 1 and any(f" {text}" in f" {link}" for link in links))
            if score := spelled + len(text) * wrapped:
                scores[index] = score
        return scores


def _on_the_runs_clock(calls: tuple[ToolCall, ...], run: Verdict) -> list[ToolCall]:
    """Drops the calls' times if they all lie outside the run, as they do in another time zone or after a conversion."""
    first, last = run.started - SLACK_SECONDS, run.started + run.usage.wall_seconds + SLACK_SECONDS
    if any(first <= time <= last for call in calls for time in (call.started, call.finished) if time):
        return list(calls)
    spans = (call for call in calls if call.started and call.finished)
    if any(could_hold(call, run.started) for call in spans):
        return list(calls)
    return [replace(call, started=None, finished=None) for call in calls]


def _is_exact(call: ToolCall) -> bool:
    """Whether the log itself says when the call ended."""
    return call.finished is not None and not call.estimated


def _both(first: list[int], second: list[int]) -> list[int]:
    return [index for index in first if index in second]


def _shown(text: str) -> str:
    return clip(decode(redact(text.encode(errors="backslashreplace"))), MAX_SHOWN)
