"""Inspect AI's logs: one trajectory for each sample and epoch. Tool events have exact times."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, Field

from observer.inputs import TooLarge
from observer.trajectories.model import Amount, Count, Logged, TokenUsage, ToolCall, Trajectory, call_text

_MAX_CALLS_BYTES = 100 << 20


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


def parse(header: object, path: Path, samples: Iterable[object] = ()) -> Iterator[Trajectory]:
    """A .json log holds its samples, while a .eval archive has them beside its header."""
    log = _Header.read(header)
    version = log.eval.packages.get("inspect_ai")
    log.eval.packages = {}

    def trajectory(data: object) -> Trajectory:
        sample = _Sample.read(data)
        return Trajectory(
            path=path,
            format="inspect",
            calls=tool_calls(sample.events, sample.attachments),
            usage=total_usage(sample.model_usage.values()),
            trial=sample.uuid or "",
            task=f"{log.eval.task}/{sample.id}",
            model=log.eval.model,
            version=version if isinstance(version, str) else "",
        )

    # Unlike a loop, this lets go of one sample before it reads the next.
    return map(trajectory, log.samples or samples)


def tool_calls(events: Iterable[Mapping[str, Any]], attachments: Mapping[str, str]) -> tuple[ToolCall, ...]:
    def resolved(value: object) -> object:
        attached = isinstance(value, str) and value.startswith("attachment://")
        return attachments.get(str(value).removeprefix("attachment://"), value) if attached else value

    calls = (
        ToolCall(
            event.id,
            event.function,
            call_text({name: resolved(value) for name, value in event.arguments.items()}),
            event.timestamp.timestamp(),
            event.completed.timestamp() if event.completed else None,
        )
        for event in (_ToolEvent.model_validate(event) for event in events if _is_tool(event))
    )
    kept, size = [], 0
    for call in calls:
        kept.append(call)
        # Many calls may name one long attachment.
        if (size := size + sys.getsizeof(call.text) + 500) > _MAX_CALLS_BYTES:
            raise TooLarge(f"the tool calls of one attempt are over the limit of {_MAX_CALLS_BYTES >> 20} MiB")
    return tuple(kept)


def _is_tool(event: object) -> bool:
    return isinstance(event, Mapping) and event.get("event") == "tool"


def total_usage(by_model: Iterable[object]) -> TokenUsage:
    """Inspect counts cached tokens apart from the other input."""
    return TokenUsage.sum(
        TokenUsage(
            usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0),
            usage.output_tokens,
            usage.total_cost,
        )
        for usage in (_ModelUsage.model_validate(each, from_attributes=True) for each in by_model)
    )
