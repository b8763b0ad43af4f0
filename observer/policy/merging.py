"""Lays the keys that one policy states over those of its base."""

from typing import Any

from observer.policy.paths import is_below

Keys = dict[str, Any]
"""The keys that a policy or a task states, as plain values in normal form."""

PROHIBITIONS = (("files", "protected"), ("files", "read_only"), ("network", "deny"), ("commands", "deny"))
# A policy adds to these lists of its base, so that extending never drops a prohibition unnoticed.
CUMULATIVE = {
    *PROHIBITIONS,
    ("harness", "processes"),
    ("harness", "service_containers"),
    ("harness", "verifier_commands"),
    ("harness", "oracle_files"),
    ("harness", "helpers"),
    ("harness", "agents"),
    ("harness", "housekeeping"),
    ("harness", "logs"),
    ("services",),
    ("lift",),
}


def merge(base: Keys, over: Keys) -> Keys:
    """Lays `over` on `base`: first drops the prohibitions that it lifts, and then adds its own keys.

    The result keeps `lift`, since it may in turn be laid over another base.
    """
    kept = dict(base)
    for section, key in PROHIBITIONS:
        if entries := base.get(section, {}).get(key):
            left = [entry for entry in entries if not any(lifts(lift, entry) for lift in over.get("lift", ()))]
            kept[section] = kept[section] | {key: left}
    merged: Keys = _merge(kept, over, ())
    if "tasks" in over:
        tasks = base.get("tasks", {})
        merged["tasks"] = tasks | {glob: merge(tasks.get(glob, {}), keys) for glob, keys in over["tasks"].items()}
    return merged


def lifts(lift: str, entry: str) -> bool:
    """Whether an entry of `lift` removes this prohibition. A path also removes the entries below it."""
    if lift.startswith("/"):
        return is_below(entry.encode(), lift.encode())
    return lift.casefold() == entry.casefold()


def without(keys: Keys, *names: str) -> Keys:
    return {key: value for key, value in keys.items() if key not in names}


def _merge(base: Any, over: Any, location: tuple[str, ...]) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merge(base.get(key), value, (*location, key)) for key, value in over.items()}
    if base and location in CUMULATIVE:
        return base + [item for item in over if item not in base]
    return over
