"""Loads a policy, with all that it extends."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from observer.errors import InputError
from observer.policy.document import MAX_BYTES, Document, read_document
from observer.policy.model import Policy, RuleRegistry
from observer.policy.validation import nearest, validated

MAX_EXTENDS = 16
_PROFILES = Path(__file__).with_name("profiles")
# A policy adds to these lists of its base, so that extending never drops a prohibition unnoticed.
_CUMULATIVE = {
    ("files", "protected"),
    ("files", "read_only"),
    ("network", "deny"),
    ("commands", "deny"),
    ("harness", "processes"),
    ("harness", "service_containers"),
    ("harness", "verifier_commands"),
    ("harness", "oracle_files"),
    ("services",),
}


def profile_names() -> list[str]:
    return sorted(path.stem for path in _PROFILES.glob("*.yaml"))


def read_start(path: Path) -> bytes:
    """Enough of a file to tell that it is too large, even if it has no end."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def load_policy(
    source: str | Path | None = None, read: Callable[[Path], bytes] = read_start, *, rules: RuleRegistry | None = None
) -> Policy:
    """Loads a built-in profile by name, or a file. Users' files are read only through `read`.

    The policy may name the `rules`, which by default are the installed ones.
    """
    rules = _installed_rules() if rules is None else rules
    merged: dict[str, Any] = {}
    seen: list[str] = []
    folder, place = Path(), ""
    while True:
        document = _open("default" if source is None else source, folder, read, place)
        identity = os.path.abspath(document.name)
        if identity in seen or len(seen) > MAX_EXTENDS:
            raise InputError(f"{place}`extends` goes round in a cycle through {document.name}; remove one link")
        seen.append(identity)
        merged = _merge(validated(document, rules), merged, ())
        source = document.data.get("extends")
        if source is None:
            return Policy.model_validate(merged)
        folder, place = Path(document.name).parent, f"{document.place(('extends',))}: "
        if not isinstance(source, str):
            raise InputError(f"{place}extends: expected the name of one profile or file")


def parse_policy(text: str, name: str = "stored policy") -> Policy:
    """Reads what `Policy.dump` wrote. It may name rules that are not installed here."""
    document = read_document(name, text.encode())
    if "extends" in document.data:
        raise InputError(f"{document.place(('extends',))}: this policy must stand alone; write out what it extends")
    return Policy.model_validate(validated(document, rules=None))


def _installed_rules() -> RuleRegistry:
    # Rules are written against this package, so its public entry point can import them only once it is called.
    from observer.rules.registry import rule_settings

    return rule_settings()


def _open(source: str | Path, folder: Path, read: Callable[[Path], bytes], place: str) -> Document:
    if isinstance(source, str) and source.strip().lower() in profile_names():
        profile = _PROFILES / f"{source.strip().lower()}.yaml"
        return read_document(str(profile), profile.read_bytes())
    path = folder / source
    try:
        return read_document(str(path), read(path))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        advice = "check the path" if path.suffix else f"for a built-in profile, {nearest(path.name, profile_names())}"
        raise InputError(f"{place}cannot read the policy {path}: {cause}; {advice}") from None


def _merge(base: Any, over: Any, location: tuple[str, ...]) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merge(base.get(key), value, (*location, key)) for key, value in over.items()}
    if base and location in _CUMULATIVE:
        return base + [item for item in over if item not in base]
    return over
