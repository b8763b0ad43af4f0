"""Turns events and a policy into a verdict, with no clock, no /proc and no root."""

from observer.evaluator.audit import audit
from observer.evaluator.evaluator import Evaluator
from observer.evaluator.verdict import Gate, Verdict

__all__ = ["Evaluator", "Gate", "Verdict", "audit"]
