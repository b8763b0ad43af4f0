"""One line for each event and finding, and for the start and the end of each command."""

import contextlib
import json
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TextIO

import click

from observer.errors import ObserverError
from observer.evaluator import Evaluator, Verdict
from observer.evaluator.verdict import CommandSummary
from observer.events import as_json, kind_of
from observer.policy import parse_policy
from observer.rules import Actor, Blame, Finding, Phase, Severity
from observer.text import clip, printable
from observer.v1.events_pb2 import Event
from observer.views.command_feed import CommandFeed, CommandNews
from observer.views.describe import describe, is_noise
from observer.views.source import NewsSource, RunNews
from observer.views.verdict import SEVERITY_COLOURS, print_verdict
from observer.views.words import result_and_time

_NAME_WIDTH = 18
_LONGEST_NAME = 64
_REMINDER_WIDTH = 60
_KNOWN_AT_THE_END = {"finished", "code", "signal", "processes"}
_COLOURS = {
    **dict.fromkeys(("start", "end", "mark"), "bright_white"),
    **dict.fromkeys(("create", "write", "mkdir", "delete", "rename", "link", "symlink", "truncate", "chmod"), "cyan"),
    **dict.fromkeys(("connect", "listen", "accept", "send", "dns", "host"), "magenta"),
    **dict.fromkeys(("exit", "signal", "oom", "syscall", "gap"), "yellow"),
    "exec": "green",
    "stop": "red",
}


@dataclass(frozen=True, kw_only=True)
class TailFilter:
    """What `tail` shows. `kinds` and `noise` apply only to events, and `severity` to findings. Verdicts always show."""

    kinds: frozenset[str] = frozenset()
    noise: bool = False
    only_findings: bool = False
    only_commands: bool = False
    severity: Severity = Severity.NOTE
    phases: frozenset[Phase] = frozenset()
    actors: frozenset[Actor] = frozenset()
    since: float = 0
    """Seconds since the Unix epoch."""
    step: int | None = None
    pid: int | None = None
    text: str = ""

    def wants_event(self, event: Event, is_evidence: bool, only_carries: bool) -> bool:
        if (self.only_findings or self.only_commands) and not event.HasField("stop"):
            return False
        if not self._in_place(event) or event.time_ns / 1e9 < self.since:
            return False
        if self.kinds and kind_of(event) not in self.kinds:
            return False
        # A user who names a kind or a text wants to see the matches, even if they are noise.
        if self.text:
            return self.text.casefold() in " ".join(describe(event)).casefold()
        return bool(self.kinds) or self.noise or is_evidence or not (only_carries or is_noise(event))

    @property
    def wants_commands(self) -> bool:
        return self.only_commands or not (self.only_findings or self.kinds)

    def wants_command(self, news: CommandNews) -> bool:
        matches = self.text.casefold() in news.command.command.casefold() and self._in_place(news.command)
        return matches and news.time >= self.since and self.wants_role(Phase.AGENT, Actor.AGENT)

    def wants_finding(self, finding: Finding) -> bool:
        if self.actors and finding.blame not in map(Blame.of, self.actors):
            return False
        if (self.phases and finding.phase not in self.phases) or finding.time < self.since:
            return False
        matches = self.text.casefold() in f"{finding.rule}: {finding.message}".casefold()
        return matches and finding.severity.rank >= self.severity.rank and self._in_place(finding)

    def wants_role(self, phase: Phase, actor: Actor | None) -> bool:
        return (not self.phases or phase in self.phases) and (not self.actors or actor in self.actors)

    def _in_place(self, item: Event | Finding | CommandSummary) -> bool:
        return self.step in (None, item.step) and self.pid in (None, item.pid)


def tail(source: NewsSource, wanted: TailFilter, out: TextIO, *, json_lines: bool = False, named: bool = True) -> None:
    """Prints the source's news until it ends. `named` puts the sandbox's name on each line."""
    colour = out.isatty() and not os.environ.get("NO_COLOR")
    feeds: dict[str, CommandFeed] = {}
    roles, name_width = _Roles(wanted), _NAME_WIDTH
    for news in source:
        feed = feeds.pop(news.run_id, None) or CommandFeed()
        if not news.verdict:
            feeds[news.run_id] = feed
        if wanted.wants_commands:
            # One run that has vanished must not end the news of the others.
            with contextlib.suppress(ObserverError):
                feed.set_verdict(news.verdict or source.verdict_through(news.run_id, news.last_seq))
        name = clip(printable(news.name), _LONGEST_NAME)
        # The column grows to fit, because a harness's names often differ only at their ends.
        name_width = max(name_width, len(name))
        prefix = name.ljust(name_width + 1) if named else ""
        for item in _in_order(news, feed, wanted, roles.fitting(news)):
            out.write((_as_json(news, item) if json_lines else _as_text(item, prefix, colour)) + "\n")
        if news.verdict and json_lines:
            out.write(_as_json(news, news.verdict) + "\n")
        elif news.verdict:
            print_verdict(news.verdict, out)
        out.flush()


class _Roles:
    """Follows each run with an evaluator, so that an event gets the same phase and actor as a finding would."""

    def __init__(self, wanted: TailFilter) -> None:
        self._wanted = wanted
        self._evaluators: dict[str, Evaluator] = {}

    def fitting(self, news: RunNews) -> list[bool]:
        """For each event, whether its phase and its actor are wanted."""
        if not (self._wanted.phases or self._wanted.actors):
            return [True] * len(news.events)
        if news.events and news.events[0].seq == 1:
            if not news.policy_text:
                raise ObserverError("the observer is too old for --phase and --actor; upgrade it, or drop them")
            self._evaluators[news.run_id] = Evaluator(parse_policy(news.policy_text), rules=())
        if not (evaluator := self._evaluators.pop(news.run_id, None)):
            return [False] * len(news.events)  # These are marks that came after the run's end.
        if not news.verdict:
            self._evaluators[news.run_id] = evaluator
        run = evaluator.run
        return [
            self._wanted.wants_role(run.phase, run.actor(run.process(event.process)) if event.process else None)
            for event in evaluator.follow(news.events)
        ]


def _in_order(
    news: RunNews, feed: CommandFeed, wanted: TailFilter, fitting: list[bool]
) -> Iterator[Event | Finding | CommandNews]:
    """A command's start and end enclose its events, and each finding follows the event that raised it."""
    findings = deque(sorted(filter(wanted.wants_finding, news.findings), key=lambda finding: finding.time))
    evidence = {seq for finding in findings for seq in finding.evidence[:1]}
    for event, fits in zip(news.events, fitting, strict=True):
        while findings and findings[0].time < event.time_ns / 1e9:
            yield findings.popleft()
        yield from filter(wanted.wants_command, feed.before(event))
        if fits and wanted.wants_event(event, event.seq in evidence, feed.only_carries(event)):
            yield event
    yield from findings
    yield from filter(wanted.wants_command, feed.so_far())


def _as_json(news: RunNews, item: Event | Finding | CommandNews | Verdict) -> str:
    if isinstance(item, Event):
        return json.dumps({"run_id": news.run_id, **as_json(item)})
    if isinstance(item, CommandNews):
        fields = item.command.model_dump(mode="json", exclude=None if item.is_end else _KNOWN_AT_THE_END)
        return json.dumps({"kind": "command_end" if item.is_end else "command_start", **fields})
    return json.dumps({"kind": "finding" if isinstance(item, Finding) else "verdict", **item.to_json()})


def _as_text(item: Event | Finding | CommandNews, prefix: str, colour: bool) -> str:
    if isinstance(item, Finding):
        time, label, tint = item.time, item.label.upper(), SEVERITY_COLOURS[item.severity]
        text = printable(f"{item.rule}: {item.message} (blame: {item.blame})")
    elif isinstance(item, CommandNews):
        command, time, label, text = item.command, item.time, "command", printable(item.command.command)
        if item.is_end:
            label, text = "finished", f"{result_and_time(command)}: {clip(text, _REMINDER_WIDTH)}"
        tint = "yellow" if item.is_end and (command.code or command.signal) else "bright_white"
    else:
        time, (label, text) = item.time_ns / 1e9, describe(item)
        tint = _COLOURS.get(label, "reset")
    clock = datetime.fromtimestamp(time).time().isoformat("milliseconds")
    place, label = f"{clock} {prefix}{item.pid or '':>7}", label.ljust(9)
    if not colour:
        return f"{place} {label} {text}".rstrip()
    stands_out = not isinstance(item, Event)
    if stands_out:
        text = click.style(text, fg=tint, bold=True)
    return f"{click.style(place, dim=True)} {click.style(label, fg=tint, bold=stands_out)} {text}"
