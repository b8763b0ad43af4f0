"""The rules that are installed: the built-in ones, and those that users add through an entry point."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points

from observer.errors import InputError
from observer.rules import Rule, RuleSettings, faults, hygiene, security, shortcuts

ENTRY_POINT_GROUP = "observer.rules"
BUILT_IN = (*security.RULES, *shortcuts.RULES, *hygiene.RULES, *faults.RULES)


@cache
def installed_rules() -> Mapping[str, type[Rule]]:
    """Rule classes by name. An entry point gives one class or a list of them."""
    rules = {rule.name: rule for rule in BUILT_IN}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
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


def rule_settings() -> Mapping[str, type[RuleSettings]]:
    """What a policy may say about each installed rule."""
    return {name: rule.Settings for name, rule in installed_rules().items()}
