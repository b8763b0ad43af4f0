"""The documentation that each rule carries."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Doc:
    """What `observer policy explain` and the rules reference say of a rule. Each field is Markdown sentences."""

    fires: str
    """What the rule catches."""
    summary: str = ""
    """One short line for the table of all rules."""
    example: str = ""
    lesser: str = ""
    """The cases that get a milder finding than the rule's usual one."""
    clean: str = ""
    """The acts that look alike, but get no finding."""
    blame: str = "The party for which the process works."
    tuning: str = ""
    """How to allow the act or fix its cause. The rule's settings are listed from their own descriptions."""
    blind: str = ""
    """What the rule cannot see."""
