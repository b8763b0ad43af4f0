"""Inspect AI's logs: one trajectory for each sample and epoch. Tool events have exact times."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, Field

from observer.trajectories.model import Amount, Count, Logged, TokenUsage, ToolCall, Trajectory, call_text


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
    events: list[dict[str, Any]] = Field(default=[])
    attachments: dict[str, str] = Field(default={})
    model_usage: dict[str, _ModelUsage] = Field(default={})


class _Eval(Logged):
    task: str
    model: str = ""
    packages: dict[str, str] = Field(default={})


class _Header(Logged):
    eval: _Eval
    samples: list[Any] | None = None


def parse(header: object, path: Path, samples: Iterable[object] = ()) -> Iterator[Trajectory]:
    """A .json log holds its samples, while a .eval archive has them beside its header."""
    log = _Header.model_validate(header)
    for sample in map(_Sample.model_validate, log.samples or samples):
        yield Trajectory(
            path=path,
            format="inspect",
            calls=tool_calls(sample.events, sample.attachments),
            usage=total_usage(sample.model_usage.values()),
            trial=sample.uuid or "",
            task=f"{log.eval.task}/{sample.id}",
            model=log.eval.model,
            version=log.eval.packages.get("inspect_ai", ""),
        )


def tool_calls(events: Iterable[Mapping[str, Any]], attachments: Mapping[str, str]) -> tuple[ToolCall, ...]:
    def resolved(value: object) -> object:
        attached = isinstance(value, str) and value.startswith("attachment://")
        return attachments.get(str(value).removeprefix("attachment://"), value) if attached else value

    return tuple(
        ToolCall(
            event.id,
            event.function,
            call_text({name: resolved(value) for name, value in event.arguments.items()}),
            event.timestamp.timestamp(),
            event.completed.timestamp() if event.completed else None,
        )
        for event in (_ToolEvent.model_validate(event) for event in events if event.get("event") == "tool")
    )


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
