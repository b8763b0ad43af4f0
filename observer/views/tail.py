"""One line for each event or finding."""

import json
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TextIO

import click

from observer.evaluator import Verdict
from observer.events import as_json, kind_of
from observer.rules import Finding, Severity
from observer.text import clip, printable
from observer.v1.events_pb2 import Event
from observer.views.describe import describe, is_noise
from observer.views.source import NewsSource, RunNews
from observer.views.verdict import SEVERITY_COLOURS, print_verdict

_NAME_WIDTH = 18
_COLOURS = {
    **dict.fromkeys(("start", "end", "mark"), "bright_white"),
    **dict.fromkeys(("create", "write", "mkdir", "delete", "rename", "link", "symlink", "truncate", "chmod"), "cyan"),
    **dict.fromkeys(("connect", "listen", "accept", "send", "dns", "host"), "magenta"),
    **dict.fromkeys(("exit", "signal", "oom", "syscall", "gap"), "yellow"),
    "exec": "green",
}


@dataclass(frozen=True, kw_only=True)
class TailFilter:
    """Findings are filtered by `severity`, `step`, `pid` and `text`, and verdicts never."""

    kinds: frozenset[str] = frozenset()
    noise: bool = False
    only_findings: bool = False
    severity: Severity = Severity.NOTE
    step: int | None = None
    pid: int | None = None
    text: str = ""

    def wants_event(self, event: Event, is_evidence: bool) -> bool:
        if self.only_findings or not self._in_place(event):
            return False
        if self.kinds and kind_of(event) not in self.kinds:
            return False
        # Whoever names a kind or a text is looking for it, noise or not.
        if self.text:
            return self.text.casefold() in " ".join(describe(event)).casefold()
        return bool(self.kinds) or self.noise or is_evidence or not is_noise(event)

    def wants_finding(self, finding: Finding) -> bool:
        matches = self.text.casefold() in f"{finding.rule}: {finding.message}".casefold()
        return matches and finding.severity.rank >= self.severity.rank and self._in_place(finding)

    def _in_place(self, item: Event | Finding) -> bool:
        return self.step in (None, item.step) and self.pid in (None, item.pid)


def tail(source: NewsSource, wanted: TailFilter, out: TextIO, *, json_lines: bool = False, named: bool = True) -> None:
    """`named` puts the sandbox's name on each line."""
    colour = out.isatty() and not os.environ.get("NO_COLOR")
    for news in source:
        prefix = clip(printable(news.name), _NAME_WIDTH).ljust(_NAME_WIDTH + 1) if named else ""
        for item in _in_order(news, wanted):
            out.write((_as_json(news, item) if json_lines else _as_text(item, prefix, colour)) + "\n")
        if news.verdict and json_lines:
            out.write(_as_json(news, news.verdict) + "\n")
        elif news.verdict:
            print_verdict(news.verdict, out)
        out.flush()


def _in_order(news: RunNews, wanted: TailFilter) -> Iterator[Event | Finding]:
    """Each finding follows the event that raised it."""
    findings = deque(sorted(filter(wanted.wants_finding, news.findings), key=lambda finding: finding.time))
    evidence = {seq for finding in findings for seq in finding.evidence[:1]}
    for event in news.events:
        while findings and findings[0].time < event.time_ns / 1e9:
            yield findings.popleft()
        if wanted.wants_event(event, event.seq in evidence):
            yield event
    yield from findings


def _as_json(news: RunNews, item: Event | Finding | Verdict) -> str:
    if isinstance(item, Event):
        return json.dumps({"run_id": news.run_id, **as_json(item)})
    return json.dumps({"kind": "finding" if isinstance(item, Finding) else "verdict", **item.to_json()})


def _as_text(item: Event | Finding, prefix: str, colour: bool) -> str:
    if isinstance(item, Finding):
        time, label, tint = item.time, item.severity.upper(), SEVERITY_COLOURS[item.severity]
        text = printable(f"{item.rule}: {item.message} (blame: {item.blame})")
    else:
        time, (label, text) = item.time_ns / 1e9, describe(item)
        tint = _COLOURS.get(label, "reset")
    clock = datetime.fromtimestamp(time).time().isoformat("milliseconds")
    place, label = f"{clock} {prefix}{item.pid or '':>7}", label.ljust(9)
    if not colour:
        return f"{place} {label} {text}".rstrip()
    if isinstance(item, Finding):
        text = click.style(text, fg=tint, bold=True)
    return f"{click.style(place, dim=True)} {click.style(label, fg=tint, bold=isinstance(item, Finding))} {text}"
