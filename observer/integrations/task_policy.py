"""Finds the policy that a task brings with it, and gives it in the form that a mark carries."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from observer.errors import InputError
from observer.policy.loader import TASK_FILE, load_task_policy

# Several spellings are accepted, because an overlooked policy would leave the task's prohibitions unjudged.
_FILE_NAMES = (TASK_FILE, "observer.yml")
_METADATA_KEYS = (*_FILE_NAMES, "observer")


def policy_in_folder(folder: Path) -> str | None:
    files = sorted(path for path in folder.iterdir() if path.name.lower() in _FILE_NAMES)
    if len(files) > 1:
        raise InputError(f"{folder} holds both {files[0].name} and {files[1].name}; keep only {TASK_FILE}")
    return load_task_policy(files[0]) if files else None


def policy_in_metadata(metadata: Mapping[str, Any]) -> str | None:
    """Reads the policy in a sample's metadata: its keys, their YAML text, or a file's path. A null means no policy."""
    keys = [key for key, value in metadata.items() if str(key).lower() in _METADATA_KEYS and value is not None]
    # A dataset may use the bare word for something else.
    keys = [key for key in keys if key.lower() in _FILE_NAMES or isinstance(metadata[key], Mapping)]
    if len(keys) > 1:
        raise InputError(f"the sample's metadata has both {keys[0]!r} and {keys[1]!r}; keep only {TASK_FILE!r}")
    if not keys:
        return None
    value, name = metadata[keys[0]], f"the metadata {keys[0]!r}"
    if isinstance(value, Path) or (isinstance(value, str) and _names_a_file(value)):
        return load_task_policy(Path(value))
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return load_task_policy(name, text.encode(errors="replace"))


def _names_a_file(text: str) -> bool:
    return text.lower().endswith((".yaml", ".yml", ".json")) and "\n" not in text and ": " not in text
