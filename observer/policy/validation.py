"""Checks one policy document, and describes each mistake with its file, line and remedy."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from observer.errors import InputError
from observer.policy.document import Document, Location
from observer.policy.model import Policy, RuleRegistry, TaskKeys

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
    """Advice for someone who mistyped `word`: the closest choice, or else all of them."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word[:100].lower(), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"


def validated(
    document: Document, rules: RuleRegistry | None, model: type[Policy | TaskKeys] = Policy
) -> dict[str, Any]:
    """The keys that the document states, without `extends`, in normal form. With no `rules`, any may be named.

    The entries of `tasks` are left empty: each is validated as a document of its own.
    """
    data = {key: value for key, value in document.data.items() if key not in ("extends", "$schema")}
    # A section whose lines are all commented out is null.
    data = {key: value for key, value in data.items() if value is not None or key not in (*model.model_fields, "lift")}
    if isinstance(data.get("rules"), dict):
        data["rules"] = {name: _long_form(settings) for name, settings in data["rules"].items()}
    if isinstance(data.get("tasks"), dict):
        data["tasks"] = {glob: {} if isinstance(keys, dict | None) else keys for glob, keys in data["tasks"].items()}
    # A policy may state `lift` as a task may. `Policy` has no such field, so it is checked as a task's key.
    lift = {"lift": data.pop("lift")} if "lift" in data else {}
    mistakes = [*_mistakes(model, data, ()), *_mistakes(TaskKeys, lift, ())]
    if rules is not None and isinstance(data.get("rules"), dict):
        mistakes += _rule_mistakes(data["rules"], rules)
    if mistakes:
        lines = [f"{document.place(at)}: {_dotted((*document.prefix, *at))}: {text}" for at, text in mistakes]
        more = [f"and {len(lines) - MAX_MISTAKES} more"] if len(lines) > MAX_MISTAKES else []
        raise InputError("\n".join(lines[:MAX_MISTAKES] + more))
    stated = model.model_validate(data).model_dump(exclude_unset=True)
    return stated | TaskKeys.model_validate(lift).model_dump(exclude_unset=True)


def _long_form(settings: Any) -> Any:
    """Expands `rule: note` to `rule: {severity: note}`. YAML reads a bare `off` as false, which is mended here too."""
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
        if isinstance(part, str) and part in owner.model_fields:  # Otherwise it is a key that the user chose.
            annotation: Any = owner.model_fields[part].annotation
            owner = (get_args(annotation) or [annotation])[-1 if get_origin(annotation) is dict else 0]
    if owner is TaskKeys and key in Policy.model_fields:
        return "it holds for a whole run, so a task cannot state it; move it to the top level of the run's policy"
    top_level = [*model.model_fields, "extends", "lift"]
    if model in (Policy, TaskKeys):
        if owner is not model and key in top_level:
            return "it belongs at the top level, with no indent" if model is Policy else "it belongs one level up"
        for section, field in model.model_fields.items():
            if key in getattr(field.annotation, "model_fields", ()):
                return f"did you mean '{section}.{key}'?"
    return nearest(key, set(top_level) if owner in (Policy, TaskKeys) else owner.model_fields)


def _dotted(location: Location) -> str:
    return ".".join(part[:60] for part in location if isinstance(part, str))
