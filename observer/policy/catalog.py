"""Finds the rules that a policy can name. The built-in ones are loaded by name, just as users' are."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from observer.errors import InputError
from observer.policy.model import RuleSettings

GROUP = "observer.rules"
_BUILT_IN = EntryPoint("built-in", "observer.rules.registry:BUILT_IN", GROUP)


@cache
def installed_rules() -> Mapping[str, Any]:
    """Rule classes by name. An entry point gives one class or a list of them."""
    rules = {rule.name: rule for rule in _BUILT_IN.load()}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            loaded = entry.load()
            for rule in loaded if isinstance(loaded, list | tuple) else [loaded]:
                if not issubclass(rule.Settings, RuleSettings):
                    raise TypeError("its Settings must subclass RuleSettings")
                if rules.setdefault(rule.name, rule) is not rule:
                    raise ValueError(f"another rule is already named {rule.name}")
        except Exception as error:
            raise InputError(f"cannot load the rule {entry.value}: {error!r}; fix or uninstall its package") from error
    return rules
