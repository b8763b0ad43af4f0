"""`observer export`: recorded runs in other tools' formats."""

import importlib
import sys
from pathlib import Path

import click

from observer.cli.options.reading import PATH
from observer.cli.options.reviewing import Inputs, selection_options
from observer.errors import InputError, ObserverError
from observer.extras import install_command
from observer.views.output import STDOUT, writing

_SUFFIXES = {
    "perfetto": (".pftrace", ".perfetto-trace"),
    "parquet": (".parquet",),
    "jsonl": (".jsonl", ".ndjson"),
    "csv": (".csv",),
}
_EXTRAS = ("perfetto", "parquet")


@click.command("export")
@selection_options
@click.option(
    "--format", "form", type=click.Choice(list(_SUFFIXES), case_sensitive=False), help="Default: by FILE's suffix."
)
@click.option("--out", "-o", type=PATH, default=STDOUT, metavar="FILE", help="Default: standard output.")
def command(inputs: Inputs, form: str | None, out: Path) -> int:
    """Write runs as a Perfetto trace (.pftrace), their events as Parquet or JSON Lines, or their verdicts as CSV.

    A PATH is a run, a folder of runs, or a harness's results, as for `observer review`.
    """
    form = form or next((name for name, suffixes in _SUFFIXES.items() if out.suffix.lower() in suffixes), None)
    if form is None:
        names = ", ".join(suffixes[0] for suffixes in _SUFFIXES.values())
        raise InputError(f"the format is not known; give --format, or an --out that ends in one of {names}")
    if form in _EXTRAS and out == STDOUT and sys.stdout.isatty():
        raise InputError(f"{form} is a binary format, and this is a terminal; name a file with --out")
    try:
        exporter = importlib.import_module(f"observer.views.export.{form}")
    except ImportError as error:
        remedy = f"run `{install_command(form)}`"
        raise ObserverError(f"cannot write {form}: {error.name} cannot be imported; {remedy}") from None
    selection = inputs.select()
    with writing(out) as file:
        exporter.write(selection, file)
    return InputError.exit_code if selection.errors else 0
