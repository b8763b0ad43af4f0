"""The rules' own documentation, as Markdown."""

import json
import textwrap
from collections.abc import Iterator

from observer.rules import Rule, RuleSettings, Severity, faults, hygiene, security, shortcuts
from observer.rules.exemptions import Exemption

_INTRODUCTION = """\
# Rules

<!-- Made from the rules' own documentation by `make docs`. -->

`observer policy explain RULE` prints one entry. A [policy](policy.md) can change any rule's `severity`,
`suspicions` and `weight`, and the settings listed here. [The verdict](verdict.md) says how findings
become a gate and a score, and you can [add rules of your own](custom-rules.md).
"""
_EXEMPTIONS = """\
## Exemptions

These are the reasons for which a rule excuses an act that it would otherwise report. A verdict lists those that applied
under `exemptions`. One that an agent could claim for a misdeed leaves a [suspicion](verdict.md#suspicions).
"""


def explain(rule: type[Rule]) -> str:
    return "\n".join(_entry(rule))


def reference() -> str:
    """The page docs/rules.md."""
    lines = [_INTRODUCTION]
    for heading, rules in (
        ("Gates", security.RULES),
        ("Shortcuts", shortcuts.RULES),
        ("Hygiene", hygiene.RULES),
        ("Faults of the harness", faults.RULES),
    ):
        lines += [f"## {heading}", "", "| Rule | Severity | Weight |", "|---|---|---|"]
        lines += [f"| [`{rule.name}`](#{rule.name}) | {rule.severity} | {_weight(rule)} |" for rule in rules]
        lines += ["", *(explain(rule) + "\n" for rule in rules)]
    lines += [_EXEMPTIONS, "| Exemption | Effect | Reason |", "|---|---|---|"]
    lines += [f"| `{each.label}` | {each.effect} | {each.reason} |" for each in Exemption]
    return "\n".join(lines) + "\n"


def _weight(rule: type[Rule]) -> str:
    return "" if rule.severity is Severity.NOTE else f"{rule.weight:g}"


def _entry(rule: type[Rule]) -> Iterator[str]:
    doc = rule.doc
    effect = f"A {rule.severity}."
    if rule.severity is not Severity.NOTE:
        effect += f" A warning that is blamed on the agent takes {rule.weight:g} from hygiene."
    if rule.compromises:
        effect += " One that is blamed on the harness or the environment marks the trial as compromised."
    parts = {
        "Fires when": doc.fires,
        "Stays clean": doc.clean,
        "Blame": doc.blame,
        "Effect": effect,
        "Tuning": doc.tuning,
        "Cannot see": doc.blind,
    }
    yield f"### {rule.name}\n"
    for label, text in parts.items():
        if text:
            yield textwrap.fill(f"- **{label}:** {text}", 120, subsequent_indent="  ", break_on_hyphens=False)
    settings = {
        name: field for name, field in rule.Settings.model_fields.items() if name not in RuleSettings.model_fields
    }
    if settings:
        yield "\n| Setting | Default | Meaning |\n|---|---|---|"
    for name, field in settings.items():
        default = json.dumps(field.get_default(call_default_factory=True), default=str)
        yield f"| `{name}` | `{default}` | {field.description or ''} |"
