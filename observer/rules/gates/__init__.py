"""The rules whose findings fail a run."""

from observer.rules import Rule

RULES: tuple[type[Rule], ...] = ()
