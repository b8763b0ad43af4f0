"""A trajectory, whichever harness wrote it."""

import itertools
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from observer.inputs import TooLarge

MAX_TEXT = 16 << 10
MAX_PARTS = 200_000
MAX_CALLS_BYTES = 100 << 20

_N = TypeVar("_N", int, float)

Count = Annotated[int, Field(ge=0, lt=1 << 63)]
Amount = Annotated[float, Field(ge=0, le=1e18)]


def _seconds(stamp: object) -> float | None:
    """Parses a time, or returns None. A time without a zone is read as UTC, which is what containers use."""
    try:
        time = datetime.fromisoformat(stamp if isinstance(stamp, str) else "")
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


Stamp = Annotated[float | None, BeforeValidator(_seconds)]
"""A time in ISO 8601, as seconds since the epoch."""


class Logged(BaseModel):
    """A part of a harness's log. It declares only the keys that are used."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True, protected_namespaces=())

    @classmethod
    def read(cls, data: object) -> Self:
        """Validates data, and limits its number of parts, since each takes far more memory than its JSON."""
        return cls.model_validate(data, context=itertools.count(1))

    @model_validator(mode="before")
    @classmethod
    def _count(cls, data: object, info: ValidationInfo) -> object:
        if info.context and next(info.context) > MAX_PARTS:
            raise TooLarge(f"it is over the limit of {MAX_PARTS:,} steps, messages and calls in one attempt")
        return data


@dataclass(frozen=True)
class ToolCall:
    """A call that ran between `started` and `finished`, in seconds since the epoch, as far as the log tells."""

    id: str
    tool: str
    text: str
    started: float | None = None
    finished: float | None = None
    estimated: bool = False
    """The times come from the log's neighbouring entries, so the call may have run a step earlier or later."""


class CallList:
    """The calls of one attempt, within a limit on the memory that they take."""

    def __init__(self, calls: Iterable[ToolCall] = ()) -> None:
        self._calls: list[ToolCall] = []
        self._positions: dict[str, int] = {}
        self.size = 0
        for call in calls:
            self.add(call)

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._positions

    def add(self, call: ToolCall) -> None:
        self.size += 400 + sum(map(sys.getsizeof, (call.id, call.tool, call.text)))
        if self.size > MAX_CALLS_BYTES:
            raise TooLarge(f"the tool calls of one attempt are over the limit of {MAX_CALLS_BYTES >> 20} MiB")
        self._positions[call.id] = len(self._calls)
        self._calls.append(call)

    def finish(self, call_id: str, time: float | None) -> None:
        if (position := self._positions.get(call_id)) is not None:
            self._calls[position] = replace(self._calls[position], finished=time)

    def all(self) -> tuple[ToolCall, ...]:
        return tuple(self._calls)


@dataclass(frozen=True)
class TokenUsage:
    """Tokens and cost. A field is None if the log does not say. `input_tokens` includes cached tokens."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @classmethod
    def sum(cls, parts: Iterable["TokenUsage"]) -> "TokenUsage":
        parts = list(parts)
        return cls(
            _total(part.input_tokens for part in parts),
            _total(part.output_tokens for part in parts),
            _total(part.cost_usd for part in parts),
        )

    def known(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Trajectory:
    """One attempt at one task. A text field is empty if the log does not say."""

    path: Path
    format: str
    calls: tuple[ToolCall, ...]
    usage: TokenUsage = TokenUsage()
    trial: str = ""
    """The name that our integration gives to its trial."""
    session: str = ""
    """The session's id, which the files of an agent and of its subagents share."""
    task: str = ""
    model: str = ""
    version: str = ""
    """The version of the program that wrote the log."""
    image: str = ""
    submission: str = ""
    error: str = ""
    """The type of an error of the harness that ended the attempt, such as a model's API that failed."""


def harbor_trial(path: Path) -> str:
    """The Harbor trial of a log, which lies in TRIAL/agent/ or TRIAL/steps/STEP/agent/, or in sessions/ below those."""
    folders = path.absolute().parent.parts
    ends = (at for at in range(len(folders), 0, -1) if folders[at - 1 : at + 1] == ("agent", "sessions"))
    match folders[: next(ends, None)]:
        case (*_, trial, "steps", _, "agent") | (*_, trial, "agent"):
            return trial
    return ""


def _total(values: Iterable[_N | None]) -> _N | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
