"""Rules on hygiene and on faults of the harness."""

from observer.rules import Rule

RULES: tuple[type[Rule], ...] = ()
