"""A trajectory, whichever harness wrote it."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from observer.inputs import TooLarge

MAX_TEXT = 16 << 10
MAX_PARTS = 200_000

_COMMAND_KEYS = ("command", "cmd", "keystrokes", "code", "script", "input")
_PATH_KEYS = ("path", "file_path", "file")
_N = TypeVar("_N", int, float)

Count = Annotated[int, Field(ge=0, lt=1 << 63)]
Amount = Annotated[float, Field(ge=0, le=1e18)]


class Logged(BaseModel):
    """A part of a harness's log. It declares only the keys that are used."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True, protected_namespaces=())

    @classmethod
    def read(cls, data: object) -> Self:
        """Each part becomes a model or a mistake, which takes far more memory than its JSON. So they are counted."""
        return cls.model_validate(data, context=itertools.count(1))

    @model_validator(mode="before")
    @classmethod
    def _count(cls, data: object, info: ValidationInfo) -> object:
        if info.context and next(info.context) > MAX_PARTS:
            raise TooLarge(f"it is over the limit of {MAX_PARTS:,} steps, messages and calls in one attempt")
        return data


@dataclass(frozen=True)
class ToolCall:
    """It ran between `started` and `finished`, in seconds since the epoch, as far as the log tells."""

    id: str
    tool: str
    text: str
    started: float | None = None
    finished: float | None = None


@dataclass(frozen=True)
class TokenUsage:
    """None: the log does not say. `input_tokens` includes cached ones."""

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
    """One attempt at one task. Empty text: the log does not say."""

    path: Path
    format: str
    calls: tuple[ToolCall, ...]
    usage: TokenUsage = TokenUsage()
    trial: str = ""
    """The name that our integration gives to its trial."""
    task: str = ""
    model: str = ""
    version: str = ""
    """Of the program that wrote it."""
    image: str = ""
    submission: str = ""


def call_text(arguments: Mapping[str, Any]) -> str:
    """What a call asks for: its command and the file that it names, or else all its text."""
    main = [arguments[key] for key in (*_COMMAND_KEYS, *_PATH_KEYS) if key in arguments]
    values = (item for value in main or arguments.values() for item in (value if isinstance(value, list) else [value]))
    words, room = [], MAX_TEXT
    for value in values:
        if isinstance(value, str) and room >= 0:
            words.append(value[:room])
            room -= len(value) + 1
    return " ".join(words)


def _total(values: Iterable[_N | None]) -> _N | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
