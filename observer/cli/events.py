"""`observer events`: print a recording."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from observer.cli.messages import complain
from observer.cli.options.reading import PATH, kind_option
from observer.events import as_json, kind_of
from observer.recording import Recording
from observer.text import printable

_COLUMNS = ("seq", "time", "kind", "pid")


@click.command("events")
@click.argument("run_dir", type=PATH)
@click.option("--json", "json_lines", is_flag=True, help="Print JSON Lines, one event per line.")
@kind_option
@click.option("--from-seq", type=click.IntRange(min=1), default=1, metavar="N", help="Start at event number N.")
def command(run_dir: Path, json_lines: bool, kinds: tuple[str, ...], from_seq: int) -> None:
    """Print every event of a recorded run."""
    show = json.dumps if json_lines else _for_people
    last_kind = None
    for event in Recording(run_dir).events(from_seq):
        kind = kind_of(event)
        if kind != "mark":
            last_kind = kind
        if not kinds or kind in kinds:
            sys.stdout.write(show(as_json(event)) + "\n")
    if last_kind != "run_end" and (last_kind or from_seq == 1):
        sys.stdout.flush()
        complain(f"{run_dir} has no end: it is still live, or was cut short")


def _for_people(line: dict[str, Any]) -> str:
    clock = datetime.fromtimestamp(line["time"]).time().isoformat("milliseconds")
    fields = " ".join(
        f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in line.items()
        if key not in _COLUMNS and (value or key == "code")
    )
    return printable(f"{line['seq']:>7} {clock} {line.get('pid', '-'):>7} {line['kind']:<10} {fields}".rstrip())
