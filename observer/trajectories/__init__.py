"""Reads what a harness logged of an agent, and ties findings to its tool calls."""

from observer.trajectories.causes import Cause, Pairing
from observer.trajectories.model import TokenUsage, ToolCall, Trajectory
from observer.trajectories.pairing import pair, with_tool_calls
from observer.trajectories.reader import read_trajectories

__all__ = ["Cause", "Pairing", "TokenUsage", "ToolCall", "Trajectory", "pair", "read_trajectories", "with_tool_calls"]
