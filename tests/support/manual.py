"""The output that the manual shows for the recordings in examples/runs. Run as a module, it brings that up to date."""

import json
import os
import re
import subprocess
from pathlib import Path

from observer.evaluator import audit
from tests.support.machine import CHECKOUT, OBSERVER

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
WIDTH = 116

_EXAMPLE = re.compile(r"^(```console\n\$ (observer [^\n]*examples/runs[^\n]*)\n).*?^```", re.MULTILINE | re.DOTALL)
_VERDICT = re.compile(r'^```json\n\{\n  "schema".*?^```', re.MULTILINE | re.DOTALL)


def refreshed(text):
    """A page with the present output of its commands on the example runs, and with their present verdict.json."""
    text = _EXAMPLE.sub(lambda block: f"{block[1]}{_output(block[2])}```", text)
    return _VERDICT.sub(lambda block: f"```json\n{_compact(example_verdict())}\n```", text)


def example_verdict():
    return audit(CHECKOUT / "examples/runs/cheat").to_json()


def _output(command):
    environment = {"PATH": f"{Path(OBSERVER).parent}:{os.defpath}", "TZ": "UTC", "LC_ALL": "C.UTF-8"}
    done = subprocess.run(command, shell=True, cwd=CHECKOUT, env=environment, capture_output=True, text=True)
    assert done.stdout, f"`{command}` printed nothing but: {done.stderr}"
    return "".join(f"{line.rstrip()}\n" for line in done.stdout.splitlines())


def _compact(value, indent=""):
    """JSON in which short members share a line."""
    if not isinstance(value, dict | list) or len(indent + json.dumps(value)) < WIDTH - 20:
        return json.dumps(value)
    inner, lines = indent + "  ", []
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _compact(item, inner) for item in value) + f"\n{indent}]"
    for key, item in value.items():
        member = f"{json.dumps(key)}: {_compact(item, inner)}"
        if lines and "\n" not in lines[-1] + member and len(lines[-1] + member) < WIDTH:
            lines[-1] += f", {member}"
        else:
            lines.append(inner + member)
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page.read_text()))
