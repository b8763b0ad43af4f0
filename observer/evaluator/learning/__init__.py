"""Drafts a least-privilege policy from honest runs."""

from observer.evaluator.learning.draft import draft_policy

__all__ = ["draft_policy"]
