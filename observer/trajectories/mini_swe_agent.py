"""mini-swe-agent's trajectories. Each observation has the time at which its commands had ended."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, Field

from observer.trajectories.call_text import bash_block
from observer.trajectories.model import MAX_TEXT, Amount, Count, Logged, TokenUsage, ToolCall, Trajectory

# These end the agent's turn, and are its own result. Any other status is the type of an error of the harness.
_AGENTS_OWN = frozenset(
    {
        "Submitted",
        "LimitsExceeded",
        "TimeExceeded",
        "RepeatedFormatError",
        "ContextWindowExceededError",
        "ContentPolicyViolationError",
    }
)


class _Action(Logged):
    command: str = ""
    tool_call_id: str = ""


class _Tokens(Logged):
    prompt_tokens: Count | None = Field(None, validation_alias=AliasChoices("prompt_tokens", "input_tokens"))
    completion_tokens: Count | None = Field(None, validation_alias=AliasChoices("completion_tokens", "output_tokens"))


def _at(*keys: str) -> Any:
    return Field(validation_alias=AliasPath(*keys))


class _Message(Logged):
    role: str | None = None
    content: Any = None
    actions: Annotated[tuple[_Action, ...], _at("extra", "actions")] = ()
    returncode: Annotated[int | None, _at("extra", "returncode")] = None
    timestamp: Annotated[Amount | None, _at("extra", "timestamp")] = None
    chat_usage: Annotated[_Tokens | None, _at("extra", "response", "usage")] = None
    usage: _Tokens | None = None
    """Set if the message is a reply of the Responses API."""

    def written_actions(self) -> tuple[_Action, ...]:
        """Version 1 logs no actions. It runs a reply's block of bash, if there is exactly one."""
        command = bash_block(self.content) if self.role == "assistant" and isinstance(self.content, str) else None
        return () if command is None else (_Action(command=command),)


class _MiniDocument(Logged):
    trajectory_format: str
    messages: list[_Message]
    instance_id: str = ""
    version: Annotated[str, _at("info", "mini_version")] = ""
    submission: Annotated[str | None, _at("info", "submission")] = None
    status: Annotated[str | None, _at("info", "exit_status")] = None
    cost: Annotated[Amount | None, _at("info", "model_stats", "instance_cost")] = None
    model: Annotated[str, _at("info", "config", "model", "model_name")] = ""
    image: Annotated[str, _at("info", "config", "environment", "image")] = ""


def parse(data: object, path: Path) -> Trajectory:
    document = _MiniDocument.read(data)
    counts = (tokens for message in document.messages if (tokens := message.chat_usage or message.usage))
    usages = [
        TokenUsage(cost_usd=document.cost),
        *(TokenUsage(each.prompt_tokens, each.completion_tokens) for each in counts),
    ]
    return Trajectory(
        path=path,
        format="mini-swe-agent",
        calls=tuple(_calls(document.messages, document.trajectory_format == "mini-swe-agent-1")),
        usage=TokenUsage.sum(usages),
        task=document.instance_id,
        model=document.model,
        version=document.version,
        image=document.image,
        submission=document.submission or "",
        error="" if document.status in _AGENTS_OWN else document.status or "",
    )


def _calls(messages: list[_Message], version_1: bool) -> list[ToolCall]:
    calls: list[ToolCall] = []
    started = None
    for message, reply in zip(messages, [*messages[1:], _Message()], strict=False):
        started = message.timestamp or started
        finished = None if reply.returncode is None else reply.timestamp  # The submission has no observation.
        calls += (
            ToolCall(action.tool_call_id, "bash", action.command[:MAX_TEXT], started, finished)
            for action in (message.written_actions() if version_1 else message.actions)
        )
    return calls
