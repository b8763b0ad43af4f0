"""Inspect AI's logs: one trajectory for each sample and epoch. Tool events have exact times."""

import bisect
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, Field

from observer.inputs import TooLarge
from observer.trajectories.call_text import call_text
from observer.trajectories.model import (
    MAX_CALLS_BYTES,
    MAX_TEXT,
    Amount,
    CallList,
    Count,
    Logged,
    TokenUsage,
    ToolCall,
    Trajectory,
)

ReadMember = Callable[[str, int], Any]
"""Returns the JSON in a member of the archive, given its name and how many bytes the caller already holds."""

_ATTACHED = re.compile(r"(?<!\S)attachment://(\w{1,64})(?!\S)")
_MAX_ATTACHED = 8  # in one call
_CHUNKED = re.compile(r"(samples/.*_epoch_\d+)/(?:(events|attachments)/(\d{1,12})|\w+(?:/\w+)?)\.json")


class _ToolEvent(Logged):
    id: str
    function: str
    arguments: dict[str, Any] = Field(default={})
    timestamp: AwareDatetime
    completed: AwareDatetime | None = None


class _ModelUsage(Logged):
    input_tokens: Count = 0
    input_tokens_cache_read: Count | None = None
    input_tokens_cache_write: Count | None = None
    output_tokens: Count = 0
    total_cost: Amount | None = None


class _Sample(Logged):
    id: str
    uuid: str | None = None
    events: list[Any] = Field(default=[])
    attachments: dict[str, Any] = Field(default={})
    model_usage: dict[str, _ModelUsage] = Field(default={})


class _Eval(Logged):
    task: str
    model: str = ""
    packages: dict[str, Any] = Field(default={})


class _Header(Logged):
    eval: _Eval
    samples: list[Any] | None = None


@dataclass
class _ChunkedSample:
    """A sample that is a folder of the archive. Each chunk is named after the index of its first item."""

    events: dict[int, str] = field(default_factory=dict)
    attachments: dict[int, str] = field(default_factory=dict)

    def calls(self, read: ReadMember) -> tuple[ToolCall, ...]:
        """Only one chunk is in memory at a time, and only the attachments that calls name are kept."""
        calls = CallList()
        for _, name in sorted(self.events.items()):
            for call in _calls(_items(read, name, calls.size)):
                calls.add(call)
        starts, wanted = sorted(self.attachments), defaultdict(set)
        for key in (key for call in calls.all() for key in _ATTACHED.findall(call.text)[:_MAX_ATTACHED]):
            if key.isdecimal() and (chunk := bisect.bisect_right(starts, int(key))):
                wanted[starts[chunk - 1]].add(key)
        attachments, held = {}, calls.size
        for start, keys in wanted.items():
            items = _items(read, self.attachments[start], held)
            for key in keys:
                if int(key) - start < len(items) and isinstance(text := items[int(key) - start], str):
                    attachments[key] = text[:MAX_TEXT]
                    if (held := held + 200 + 4 * len(attachments[key])) > 3 * MAX_CALLS_BYTES:
                        raise TooLarge("the attachments of one attempt's tool calls take too much memory")
            del items
        return _resolved(calls.all(), attachments)


def _items(read: ReadMember, name: str, held: int) -> list[Any]:
    if not isinstance(items := read(name, held), list):
        raise ValueError(f"{name} holds no list")
    return items


def parse(
    header: object, path: Path, members: Iterable[str] = (), read: ReadMember = lambda name, held: None
) -> Iterator[Trajectory]:
    """A .json log holds its samples, while a .eval archive has them beside its header, each whole or in chunks."""
    log = _Header.read(header)
    version = log.eval.packages.get("inspect_ai")
    log.eval.packages = {}

    def trajectory(data: object, calls: tuple[ToolCall, ...] = ()) -> Trajectory:
        sample = _Sample.read(data)
        return Trajectory(
            path=path,
            format="inspect",
            calls=calls or tool_calls(sample.events, sample.attachments),
            usage=total_usage(sample.model_usage.values()),
            trial=sample.uuid or "",
            task=f"{log.eval.task}/{sample.id}",
            model=log.eval.model,
            version=version if isinstance(version, str) else "",
        )

    def stored(name: str, chunked: _ChunkedSample | None) -> Trajectory:
        calls = chunked.calls(read) if chunked else ()
        return trajectory(read(name, CallList(calls).size), calls)

    samples = _samples(members)
    # Unlike a loop, this lets go of one sample before it reads the next.
    return map(trajectory, log.samples) if log.samples else map(stored, samples, samples.values())


def _samples(members: Iterable[str]) -> dict[str, _ChunkedSample | None]:
    """The samples, by the name of the member that has each sample's own fields."""
    samples: dict[str, _ChunkedSample | None] = {}
    for name in members:
        if part := _CHUNKED.fullmatch(name):
            sample = samples.setdefault(f"{part[1]}/sample.json", _ChunkedSample())
            if sample and part[2]:
                getattr(sample, part[2])[int(part[3])] = name
        elif name.startswith("samples/") and name.endswith(".json"):
            samples[name] = None
    return samples


def tool_calls(events: Iterable[Mapping[str, Any]], attachments: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    return _resolved(_calls(events), attachments)


def _calls(events: Iterable[object]) -> Iterator[ToolCall]:
    for event in map(_ToolEvent.model_validate, filter(_is_tool, events)):
        finished = event.completed.timestamp() if event.completed else None
        yield ToolCall(event.id, event.function, call_text(event.arguments), event.timestamp.timestamp(), finished)


def _resolved(calls: Iterable[ToolCall], attachments: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    """Replaces references with their attachments, in which Inspect stores long arguments."""

    def content(reference: re.Match[str]) -> str:
        return text[:MAX_TEXT] if isinstance(text := attachments.get(reference[1]), str) else reference[0]

    whole = (replace(call, text=_ATTACHED.sub(content, call.text, _MAX_ATTACHED)[:MAX_TEXT]) for call in calls)
    return CallList(whole).all()


def _is_tool(event: object) -> bool:
    return isinstance(event, Mapping) and event.get("event") == "tool"


def total_usage(by_model: Iterable[object]) -> TokenUsage:
    """Sums the usage of all models. Inspect counts cached tokens apart from the other input, so they are added."""
    return TokenUsage.sum(
        TokenUsage(
            usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0),
            usage.output_tokens,
            usage.total_cost,
        )
        for usage in (_ModelUsage.model_validate(each, from_attributes=True) for each in by_model)
    )
