"""A finished run, as tests query it."""

import json
from functools import cached_property

from observer.events import as_json
from observer.recording import VERDICT_FILE, Recording


class Run:
    """`status`, `stdout` and `stderr` are those of `observer run`, where that made the run."""

    def __init__(self, path, status=None, stdout="", stderr=""):
        self.path = path
        self.status, self.stdout, self.stderr = status, stdout, stderr

    @cached_property
    def messages(self):
        """The events as protobuf messages."""
        return list(Recording(self.path).events())

    @cached_property
    def _lines(self):
        return [as_json(message) for message in self.messages]

    @cached_property
    def verdict(self):
        return json.loads((self.path / VERDICT_FILE).read_text())

    @property
    def gate(self):
        return self.verdict["gate"]

    @property
    def name(self):
        return self.messages[0].run_start.name

    def events(self, kind=None, **fields):
        """The flat events that match. A field is a value, a predicate, or None for one that must be absent."""
        return _matching(self._lines, fields | ({"kind": kind} if kind else {}))

    def event(self, kind=None, **fields):
        """The only event that matches."""
        found = self.events(kind, **fields)
        assert len(found) == 1, f"{len(found)} {kind} events match {fields}, among {self.events(kind)[-20:]}"
        return found[0]

    @property
    def gaps(self):
        """The gap events, but for skipped samples, which say only that the machine was busy."""
        return self.events("gap", reason=lambda reason: reason != "samples_skipped")

    def findings(self, rule=None, **fields):
        return _matching(self.verdict["findings"], fields | ({"rule": rule} if rule else {}))

    @property
    def faults(self):
        """{rule: blame} of the warnings and violations. Empty for a clean run."""
        return {found["rule"]: found["blame"] for found in self.findings(severity=lambda level: level != "note")}

    def __repr__(self):
        messages = [found["message"] for found in self.findings()]
        return f"<run {self.path}: {self.gate}, {messages}, gaps {self.verdict['coverage']['gaps']}>"


def finished_runs(out):
    return [Run(path.parent) for path in sorted(out.glob(f"*/{VERDICT_FILE}"))]


def _matching(items, fields):
    def matches(value, wanted):
        return value is not None and wanted(value) if callable(wanted) else value == wanted

    return [item for item in items if all(matches(item.get(key), wanted) for key, wanted in fields.items())]
