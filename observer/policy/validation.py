"""Checks one document, and words each mistake with its file, line and remedy."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from observer.errors import InputError
from observer.policy.document import Document, Location
from observer.policy.model import Policy, RuleRegistry

MAX_MISTAKES = 10
_EXPECTED = {
    "list_type": "a list, such as [a, b]",
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "string_type": "text (put it in quotes)",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
}


def nearest(word: str, choices: Iterable[str]) -> str:
    """The next step for someone who typed `word`."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word[:100].lower(), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"


def validated(document: Document, rules: RuleRegistry | None) -> dict[str, Any]:
    """The keys that the document states, without `extends`, in normal form. With no `rules`, any may be named."""
    data = {key: value for key, value in document.data.items() if key not in ("extends", "$schema")}
    # A section whose lines are all commented out is null.
    data = {key: value for key, value in data.items() if value is not None or key not in Policy.model_fields}
    if isinstance(data.get("rules"), dict):
        data["rules"] = {name: _long_form(settings) for name, settings in data["rules"].items()}
    mistakes = list(_mistakes(Policy, data, ()))
    if rules is not None and isinstance(data.get("rules"), dict):
        mistakes += _rule_mistakes(data["rules"], rules)
    if mistakes:
        lines = [f"{document.place(location)}: {_dotted(location)}: {text}" for location, text in mistakes]
        more = [f"and {len(lines) - MAX_MISTAKES} more"] if len(lines) > MAX_MISTAKES else []
        raise InputError("\n".join(lines[:MAX_MISTAKES] + more))
    return Policy.model_validate(data).model_dump(exclude_unset=True)


def _long_form(settings: Any) -> Any:
    """Spells out `rule: note`. YAML reads a bare `off` as false."""
    if isinstance(settings, str) or settings is False:
        settings = {"severity": settings}
    if isinstance(settings, dict) and settings.get("severity") is False:
        return settings | {"severity": "off"}
    return settings


def _rule_mistakes(rules: dict[str, Any], known: RuleRegistry) -> Iterator[tuple[Location, str]]:
    for name, settings in list(rules.items())[: len(known) + MAX_MISTAKES]:
        if name not in known:
            yield ("rules", name), f"no such rule; {nearest(name, known)}"
        elif isinstance(settings, dict):
            yield from _mistakes(known[name], settings, ("rules", name))


def _mistakes(model: type[BaseModel], data: dict[str, Any], prefix: Location) -> Iterator[tuple[Location, str]]:
    try:
        model.model_validate(data)
    except ValidationError as failure:
        for index, error in enumerate(failure.errors()):
            yield (*prefix, *error["loc"]), _wording(model, error) if index < MAX_MISTAKES else ""


def _wording(model: type[BaseModel], error: ErrorDetails) -> str:
    found = "nothing" if error["input"] is None else repr(error["input"])[:60]
    if error["type"] == "extra_forbidden":
        return f"unknown key; {_key_advice(model, error['loc'])}"
    if error["type"] == "missing":
        return "this key is missing; add it"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["loc"] == ("version",):
        return f"this release reads version 1, not {found}; upgrade sandbox-observer"
    if error["type"] in _EXPECTED:
        return f"expected {_EXPECTED[error['type']]}, found {found}"
    return f"{error['msg'].replace('Input should be', 'expected')}, found {found}"


def _key_advice(model: type[BaseModel], location: Location) -> str:
    key, owner = str(location[-1]), model
    for part in location[:-1]:
        if isinstance(part, str):
            annotation: Any = owner.model_fields[part].annotation
            owner = (get_args(annotation) or [annotation])[0]
    if model is Policy:
        if owner is not Policy and key in Policy.model_fields:
            return "it belongs at the top level, with no indent"
        for section, field in Policy.model_fields.items():
            if key in getattr(field.annotation, "model_fields", ()):
                return f"did you mean '{section}.{key}'?"
    return nearest(key, [*owner.model_fields, *(["extends"] if owner is Policy else [])])


def _dotted(location: Location) -> str:
    return ".".join(part[:60] for part in location if isinstance(part, str))
