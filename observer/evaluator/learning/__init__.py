"""Learns policy from honest runs: the least that they need, and what each task expects."""

from observer.evaluator.learning.draft import draft_policy
from observer.evaluator.learning.references import Learned, learn_references

__all__ = ["Learned", "draft_policy", "learn_references"]
