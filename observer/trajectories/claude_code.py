"""Claude Code's JSON Lines: a stored session, or what `--output-format stream-json` prints, which has no times."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from observer.trajectories.call_text import call_text
from observer.trajectories.model import (
    Amount,
    CallList,
    Count,
    Logged,
    Stamp,
    TokenUsage,
    ToolCall,
    Trajectory,
    harbor_trial,
)


class _Block(Logged):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""


class _Usage(Logged):
    input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    output_tokens: Count | None = None

    def total(self) -> TokenUsage:
        inputs = (self.input_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens)
        return TokenUsage(sum(count or 0 for count in inputs), self.output_tokens)


class _Message(Logged):
    id: str | None = None
    model: str | None = None
    content: str | list[_Block] | None = None
    usage: _Usage | None = None


class _Entry(Logged):
    timestamp: Stamp = None
    session: str | None = Field(None, validation_alias=AliasChoices("sessionId", "session_id"))
    version: str | None = None
    message: _Message | None = None
    total_cost_usd: Amount | None = None


def wrote(entry: Mapping[str, Any]) -> bool:
    return "type" in entry and any(key in entry for key in ("sessionId", "session_id", "leafUuid", "snapshot"))


def parse(entries: Iterable[Mapping[str, Any]], path: Path) -> Trajectory:
    calls, cost = CallList(), None
    usages: dict[int, TokenUsage] = {}  # Each block of a reply has a line of its own, which repeats the usage.
    session = model = version = ""
    for number, data in enumerate(entries):
        if data.get("type") not in ("user", "assistant", "result"):
            continue
        entry = _Entry.read(data)
        session, version = entry.session or session, entry.version or version
        cost = entry.total_cost_usd or cost
        if (message := entry.message) is None:
            continue
        if message.model != "<synthetic>":  # That is a notice of Claude Code's own.
            model = model or message.model or ""
        if message.usage:
            usages[hash(message.id or number)] = message.usage.total()
        for block in message.content if isinstance(message.content, list) else ():
            if block.type == "tool_use" and not (block.id and block.id in calls):
                calls.add(ToolCall(block.id, block.name, call_text(block.input), entry.timestamp))
            elif block.type == "tool_result":
                calls.finish(block.tool_use_id, entry.timestamp)
    return Trajectory(
        path=path,
        format="claude-code",
        calls=calls.all(),
        usage=TokenUsage.sum([*usages.values(), TokenUsage(cost_usd=cost)]),
        trial=harbor_trial(path),
        session=session,
        model=model,
        version=version,
    )
