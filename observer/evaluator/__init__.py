"""Turns events and a policy into a verdict, with no clock, no /proc and no root."""

from observer.evaluator.evaluator import Evaluator
from observer.evaluator.offline import audit
from observer.evaluator.trials import judge_trials
from observer.evaluator.verdict import Gate, TrialVerdict, Verdict

__all__ = ["Evaluator", "Gate", "TrialVerdict", "Verdict", "audit", "judge_trials"]
