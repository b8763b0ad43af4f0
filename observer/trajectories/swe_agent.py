"""SWE-agent's `.traj` files, which have no times."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasPath, Field

from observer.trajectories.model import MAX_TEXT, Amount, Count, Logged, TokenUsage, ToolCall, Trajectory, harbor_trial


class _Step(Logged):
    action: str | None = None


def _info(*keys: str) -> Any:
    return Field(validation_alias=AliasPath("info", *keys))


class _SweDocument(Logged):
    trajectory: list[_Step] | None = None
    history: list[_Step] | None = None
    """The conversation. A demonstration has only this."""
    version: Annotated[str | None, _info("swe_agent_version")] = None
    submission: Annotated[str | None, _info("submission")] = None
    cost: Annotated[Amount | None, _info("model_stats", "instance_cost")] = None
    tokens_sent: Annotated[Count | None, _info("model_stats", "tokens_sent")] = None
    tokens_received: Annotated[Count | None, _info("model_stats", "tokens_received")] = None


def parse(data: object, path: Path) -> Trajectory:
    document = _SweDocument.read(data)
    steps = enumerate(document.history or () if document.trajectory is None else document.trajectory, 1)
    return Trajectory(
        path=path,
        format="swe-agent",
        calls=tuple(ToolCall(f"step_{at}", "bash", step.action[:MAX_TEXT]) for at, step in steps if step.action),
        usage=TokenUsage(document.tokens_sent, document.tokens_received, document.cost),
        trial=harbor_trial(path),
        task=path.stem,
        version=document.version or "",
        submission=document.submission or "",
    )
