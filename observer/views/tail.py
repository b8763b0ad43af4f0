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
from observer.evaluator import Verdict
from observer.evaluator.verdict import CommandSummary
from observer.events import as_json, kind_of
from observer.rules import Finding, Severity
from observer.text import clip, printable
from observer.v1.events_pb2 import Event
from observer.views.command_feed import CommandFeed, CommandNews
from observer.views.describe import describe, is_noise
from observer.views.source import NewsSource, RunNews
from observer.views.verdict import SEVERITY_COLOURS, print_verdict
from observer.views.words import result_and_time

_NAME_WIDTH = 18
_REMINDER_WIDTH = 60
_KNOWN_AT_THE_END = {"finished", "code", "signal", "processes"}
_COLOURS = {
    **dict.fromkeys(("start", "end", "mark"), "bright_white"),
    **dict.fromkeys(("create", "write", "mkdir", "delete", "rename", "link", "symlink", "truncate", "chmod"), "cyan"),
    **dict.fromkeys(("connect", "listen", "accept", "send", "dns", "host"), "magenta"),
    **dict.fromkeys(("exit", "signal", "oom", "syscall", "gap"), "yellow"),
    "exec": "green",
}


@dataclass(frozen=True, kw_only=True)
class TailFilter:
    """Findings are filtered by `severity`, `step`, `pid` and `text`, commands by the last three, and verdicts never."""

    kinds: frozenset[str] = frozenset()
    noise: bool = False
    only_findings: bool = False
    only_commands: bool = False
    severity: Severity = Severity.NOTE
    step: int | None = None
    pid: int | None = None
    text: str = ""

    def wants_event(self, event: Event, is_evidence: bool, only_carries: bool) -> bool:
        if self.only_findings or self.only_commands or not self._in_place(event):
            return False
        if self.kinds and kind_of(event) not in self.kinds:
            return False
        # Whoever names a kind or a text is looking for it, noise or not.
        if self.text:
            return self.text.casefold() in " ".join(describe(event)).casefold()
        return bool(self.kinds) or self.noise or is_evidence or not (only_carries or is_noise(event))

    @property
    def wants_commands(self) -> bool:
        return self.only_commands or not (self.only_findings or self.kinds)

    def wants_command(self, command: CommandSummary) -> bool:
        return self.text.casefold() in command.command.casefold() and self._in_place(command)

    def wants_finding(self, finding: Finding) -> bool:
        matches = self.text.casefold() in f"{finding.rule}: {finding.message}".casefold()
        return matches and finding.severity.rank >= self.severity.rank and self._in_place(finding)

    def _in_place(self, item: Event | Finding | CommandSummary) -> bool:
        return self.step in (None, item.step) and self.pid in (None, item.pid)


def tail(source: NewsSource, wanted: TailFilter, out: TextIO, *, json_lines: bool = False, named: bool = True) -> None:
    """`named` puts the sandbox's name on each line."""
    colour = out.isatty() and not os.environ.get("NO_COLOR")
    feeds: dict[str, CommandFeed] = {}
    for news in source:
        feed = feeds.pop(news.run_id, None) or CommandFeed()
        if not news.verdict:
            feeds[news.run_id] = feed
        if wanted.wants_commands:
            # One run that has vanished must not end the news of the others.
            with contextlib.suppress(ObserverError):
                feed.judge(news.verdict or source.verdict_through(news.run_id, news.last_seq))
        prefix = clip(printable(news.name), _NAME_WIDTH).ljust(_NAME_WIDTH + 1) if named else ""
        for item in _in_order(news, feed, wanted):
            out.write((_as_json(news, item) if json_lines else _as_text(item, prefix, colour)) + "\n")
        if news.verdict and json_lines:
            out.write(_as_json(news, news.verdict) + "\n")
        elif news.verdict:
            print_verdict(news.verdict, out)
        out.flush()


def _in_order(news: RunNews, feed: CommandFeed, wanted: TailFilter) -> Iterator[Event | Finding | CommandNews]:
    """A command's start and end enclose its events, and each finding follows the event that raised it."""
    findings = deque(sorted(filter(wanted.wants_finding, news.findings), key=lambda finding: finding.time))
    evidence = {seq for finding in findings for seq in finding.evidence[:1]}
    for event in news.events:
        while findings and findings[0].time < event.time_ns / 1e9:
            yield findings.popleft()
        yield from (item for item in feed.before(event) if wanted.wants_command(item.command))
        if wanted.wants_event(event, event.seq in evidence, feed.only_carries(event)):
            yield event
    yield from findings
    yield from (item for item in feed.so_far() if wanted.wants_command(item.command))


def _as_json(news: RunNews, item: Event | Finding | CommandNews | Verdict) -> str:
    if isinstance(item, Event):
        return json.dumps({"run_id": news.run_id, **as_json(item)})
    if isinstance(item, CommandNews):
        fields = item.command.model_dump(mode="json", exclude=None if item.is_end else _KNOWN_AT_THE_END)
        return json.dumps({"kind": "command_end" if item.is_end else "command_start", **fields})
    return json.dumps({"kind": "finding" if isinstance(item, Finding) else "verdict", **item.to_json()})


def _as_text(item: Event | Finding | CommandNews, prefix: str, colour: bool) -> str:
    if isinstance(item, Finding):
        time, label, tint = item.time, item.severity.upper(), SEVERITY_COLOURS[item.severity]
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
