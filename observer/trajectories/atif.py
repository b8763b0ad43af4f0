"""The Agent Trajectory Interchange Format, which Harbor writes. Its steps may have times, but its calls have none."""

import bisect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from observer.trajectories.call_text import call_text, written_calls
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


class _AtifCall(Logged):
    tool_call_id: str
    function_name: str
    arguments: Any = None


class _AtifMetrics(Logged):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    cost_usd: Amount | None = None


class _Totals(Logged):
    total_prompt_tokens: Count | None = None
    total_completion_tokens: Count | None = None
    total_cost_usd: Amount | None = None


class _Step(Logged):
    source: str | None = None
    timestamp: Stamp = None
    message: Any = None
    tool_calls: list[_AtifCall] | None = None
    metrics: _AtifMetrics | None = None
    is_copied_context: bool | None = None

    def written(self) -> Iterator[tuple[str, str]]:
        """The tool and the text of each call that the agent spelled out in its message."""
        parts = self.message if isinstance(self.message, list) else [{"text": self.message}]
        for part in parts if self.source == "agent" else ():
            if isinstance(part, dict) and isinstance(text := part.get("text"), str):
                yield from written_calls(text)


class _Agent(Logged):
    name: str | None = None
    version: str | None = None
    model_name: str | None = None


class _AtifDocument(Logged):
    agent: _Agent
    steps: list[_Step]
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[_AtifDocument] | None" = None

    def calls(self) -> Iterator[ToolCall]:
        steps = {number: step for number, step in enumerate(self.steps, 1) if not step.is_copied_context}
        stamps = sorted({step.timestamp for step in steps.values() if step.timestamp})
        # An agent that has function calling may quote a command in a message, and that is not a call.
        has_function_calling = any(step.tool_calls for step in steps.values())
        for number, step in steps.items():
            started, finished = self._window(step.timestamp, stamps)
            for call in step.tool_calls or ():
                text = call_text(call.arguments)
                yield ToolCall(call.tool_call_id, call.function_name, text, started, finished, estimated=True)
            for place, (tool, text) in enumerate(() if has_function_calling else step.written(), 1):
                yield ToolCall(f"step_{number}_{place}", tool, text, started, finished, estimated=True)
        for helper in self.subagent_trajectories or ():
            yield from helper.calls()

    def _window(self, stamp: float | None, stamps: list[float]) -> tuple[float | None, float | None]:
        """When a step's calls may have run. Terminus stamps a step after its commands, and other agents before them."""
        if not stamp:
            return None, None
        place = bisect.bisect_left(stamps, stamp)
        if (self.agent.name or "").lower().startswith("terminus"):
            return stamps[place - 1] if place else None, stamp
        return stamp, stamps[place + 1] if place + 1 < len(stamps) else None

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
        calls=CallList(document.calls()).all(),
        usage=document.usage(),
        trial=harbor_trial(path),
        model=document.agent.model_name or "",
        version=document.agent.version or "",
    )
