"""The Agent Trajectory Interchange Format, which Harbor writes. Its tool calls have no times."""

from pathlib import Path
from typing import Any

from pydantic import Field

from observer.trajectories.model import Amount, Count, Logged, TokenUsage, ToolCall, Trajectory, call_text


class _AtifCall(Logged):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any] = Field(default={})


class _AtifMetrics(Logged):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    cost_usd: Amount | None = None


class _Totals(Logged):
    total_prompt_tokens: Count | None = None
    total_completion_tokens: Count | None = None
    total_cost_usd: Amount | None = None


class _Step(Logged):
    tool_calls: list[_AtifCall] | None = None
    metrics: _AtifMetrics | None = None
    is_copied_context: bool | None = None


class _Agent(Logged):
    version: str | None = None
    model_name: str | None = None


class _AtifDocument(Logged):
    agent: _Agent
    steps: list[_Step]
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[_AtifDocument] | None" = None

    def calls(self) -> list[ToolCall]:
        own = (call for step in self.steps if not step.is_copied_context for call in step.tool_calls or ())
        return [
            *(ToolCall(call.tool_call_id, call.function_name, call_text(call.arguments)) for call in own),
            *(call for helper in self.subagent_trajectories or () for call in helper.calls()),
        ]

    def usage(self) -> TokenUsage:
        if self.continued_trajectory_ref:  # The last file's totals include this one's.
            return TokenUsage()
        if (totals := self.final_metrics) and totals.total_prompt_tokens is not None:
            return TokenUsage(totals.total_prompt_tokens, totals.total_completion_tokens, totals.total_cost_usd)
        metrics = (step.metrics for step in self.steps if step.metrics and not step.is_copied_context)
        return TokenUsage.sum(TokenUsage(each.prompt_tokens, each.completion_tokens, each.cost_usd) for each in metrics)


def parse(data: object, path: Path) -> Trajectory:
    document = _AtifDocument.read(data)
    return Trajectory(
        path=path,
        format="atif",
        calls=tuple(document.calls()),
        usage=document.usage(),
        trial=_harbor_trial(path.absolute()),
        model=document.agent.model_name or "",
        version=document.agent.version or "",
    )


def _harbor_trial(path: Path) -> str:
    """Harbor keeps it in TRIAL/agent/, or in TRIAL/steps/STEP/agent/."""
    match path.parts:
        case (*_, trial, "steps", _, "agent", _) | (*_, trial, "agent", _):
            return trial
    return ""
