"""Observe the sandboxes of AI agents, and judge what they did."""

__version__ = "0.1.0"
