"""What a rule is written with. The built-in rules are listed in `observer.rules.registry`."""

from observer.policy import RuleSettings
from observer.rules.base import Evidence, Rule, RunFacts
from observer.rules.doc import Doc
from observer.rules.filters import EVERYTHING, NOTHING, Filter
from observer.rules.findings import Blame, Finding, Severity
from observer.rules.model.changes import Change, Verb
from observer.rules.model.processes import Actor, Command, Phase, Process, Source, Step
from observer.rules.model.run import Run

__all__ = [
    "EVERYTHING",
    "NOTHING",
    "Actor",
    "Blame",
    "Change",
    "Command",
    "Doc",
    "Evidence",
    "Filter",
    "Finding",
    "Phase",
    "Process",
    "Rule",
    "RuleSettings",
    "Run",
    "RunFacts",
    "Severity",
    "Source",
    "Step",
    "Verb",
]
