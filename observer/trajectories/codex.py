"""Codex's JSON Lines: a stored session, or what `codex exec --json` prints, which has no times."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, Field

from observer.trajectories.call_text import call_text
from observer.trajectories.model import CallList, Count, Logged, Stamp, TokenUsage, ToolCall, Trajectory, harbor_trial

_STORED = ("session_meta", "turn_context", "response_item", "event_msg")
_PRINTED = ("thread.started", "turn.started", "turn.completed", "item.started", "item.completed")
_PRINTED_CALLS = ("command_execution", "file_change", "mcp_tool_call", "web_search")
_ARGUMENTS = AliasChoices("arguments", "input", "action", "command", "changes", "query")


class _Tokens(Logged):
    input_tokens: Count | None = None
    output_tokens: Count | None = None


class _Item(Logged):
    type: str | None = None
    id: str | None = Field(default=None, validation_alias=AliasChoices("call_id", "id"))
    name: str | None = Field(default=None, validation_alias=AliasChoices("name", "tool"))
    arguments: Any = Field(default=None, validation_alias=_ARGUMENTS)
    model: str | None = None
    cli_version: str | None = None
    total: Annotated[_Tokens | None, Field(validation_alias=AliasPath("info", "total_token_usage"))] = None


class _Entry(Logged):
    type: str
    timestamp: Stamp = None
    item: _Item | None = Field(default=None, validation_alias=AliasChoices("payload", "item"))
    usage: _Tokens | None = None


def wrote(entry: Mapping[str, Any]) -> bool:
    return entry.get("type") in _PRINTED or (entry.get("type") in _STORED and "payload" in entry)


def parse(entries: Iterable[Mapping[str, Any]], path: Path) -> Trajectory:
    calls, usage, earlier = CallList(), TokenUsage(), TokenUsage()
    model = version = ""
    # Some versions log a call only when it has ended. It is only certain that the call began after the last result.
    last_result = None
    for entry in map(_Entry.read, filter(wrote, entries)):
        item = entry.item or _Item()
        kind, call_id = item.type or "", item.id or ""
        if entry.type == "session_meta":
            version, last_result = item.cli_version or "", entry.timestamp
        elif entry.type == "turn_context":
            model = item.model or model
        elif tokens := item.total or entry.usage:  # These are running totals, which restart when a session resumes.
            if (tokens.input_tokens or 0) < (usage.input_tokens or 0):
                earlier = TokenUsage.sum([earlier, usage])
            usage = TokenUsage(tokens.input_tokens, tokens.output_tokens)
        elif entry.type == "response_item" and kind.endswith("_call"):
            calls.add(ToolCall(call_id, item.name or kind, call_text(item.arguments), last_result, estimated=True))
        elif entry.type == "response_item" and kind.endswith("_call_output"):
            calls.finish(call_id, entry.timestamp)
            last_result = entry.timestamp
        elif kind in _PRINTED_CALLS and (entry.type == "item.started" or call_id not in calls):
            calls.add(ToolCall(call_id, item.name or kind, call_text(item.arguments)))
    return Trajectory(
        path=path,
        format="codex",
        calls=calls.all(),
        usage=TokenUsage.sum([earlier, usage]),
        trial=harbor_trial(path),
        model=model,
        version=version,
    )
