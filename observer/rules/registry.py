"""The built-in rules. Users add theirs through the entry point group `observer.rules`."""

from observer.rules import gates, hygiene

BUILT_IN = (*gates.RULES, *hygiene.RULES)
