"""The policy language: what a run may do, and how each rule is tuned."""

from observer.policy.loader import load_policy, parse_policy, profile_names
from observer.policy.model import Policy, RuleSettings

__all__ = ["Policy", "RuleSettings", "load_policy", "parse_policy", "profile_names"]
