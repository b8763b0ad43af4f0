"""`observer query`: SQL over a job."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.cli.options.reviewing import Inputs, selection_options
from observer.errors import InputError, ObserverError
from observer.evaluator.parallel import cores, in_processes
from observer.review.selection import Selection
from observer.views.audit import with_progress
from observer.views.event_rows import event_sources
from observer.views.query.answer import json_lines, table_lines
from observer.views.query.database import Database, listing
from observer.views.query.files import RowFile, write_events, write_rows
from observer.views.query.tables import ROWS, SCHEMA

_LEADING_COMMENT = re.compile(r"--[^=\s]*\s")
_EVENTS_FOR_A_PROCESS = 100_000  # With fewer events, starting another process takes longer than writing them.


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Keeps click from taking SQL that begins with `--` for an option, or a lone PATH for the SQL."""
        try:
            return super().parse_args(ctx, [f" {word}" if _LEADING_COMMENT.match(word) else word for word in args])
        except click.MissingParameter:
            raise click.UsageError("give a PATH, and then the SQL", ctx) from None


@click.command("query", cls=_Command, epilog=f"\b\nThe tables:\n{listing(SCHEMA, 76)}")
@selection_options
@click.argument("sql")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, one row per line.")
@click.option(
    "--memory",
    type=click.IntRange(64, 1 << 30),
    default=512,
    metavar="MIB",
    help="The memory that the query may use before it spills to temporary files. Default: 512.",
)
def command(inputs: Inputs, sql: str, as_json: bool, memory: int) -> int:
    """Answer a question in SQL about trials, findings, commands and events.

    A PATH is a run, a folder of runs, or a harness's results, as for `observer review`. The SQL is DuckDB's,
    and `-` reads it from standard input.

    \b
    observer query observer-runs "select rule, count(*) from findings group by rule"
    """
    sql = _checked(sql)
    with (
        tempfile.TemporaryDirectory(prefix="observer-query-") as name,
        contextlib.closing(Database(SCHEMA, folder := Path(name))) as database,
    ):
        tables = database.tables_in(sql)
        selection = inputs.select()
        errors = list(selection.errors)
        for table in tables:
            # Most of the time for an event goes into its details, and few queries want them.
            lacking = "details" if table == "events" and not database.may_read(sql, "details") else None
            files = _write(table, selection, folder, with_details=not lacking)
            for error in (str(file.error) for file in files if file.error):
                complain(error)
                errors.append(error)
            database.fill(table, files, lacking)
        answer = database.ask(sql, memory)
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        sys.stdout.writelines(f"{line}\n" for line in (json_lines(answer) if as_json else table_lines(answer, width)))
    return InputError.exit_code if errors else 0


def _checked(sql: str) -> str:
    if sql != "-" and os.path.exists(sql):
        raise InputError(f"{sql} is a path; give the SQL last, or give `-` and send a file of SQL to standard input")
    try:
        return (sys.stdin.buffer.read() if sql == "-" else os.fsencode(sql)).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the SQL is not UTF-8; spell any other byte as the tables do, such as \\xff") from None


def _write(table: str, selection: Selection, folder: Path, with_details: bool) -> list[RowFile]:
    try:
        if table != "events":
            return [write_rows(folder / f"{table}.zst", ROWS[table](selection))]
        sources = list(enumerate(event_sources(selection)))
        shares = sum(run.verdict.usage.events for run in selection.runs) // _EVENTS_FOR_A_PROCESS
        files = in_processes(partial(write_events, folder, with_details), sources, min(cores(), shares))
        return list(with_progress(files, len(sources), "reading events") if shares and sys.stderr.isatty() else files)
    except OSError as error:
        raise ObserverError(f"cannot write in {folder}: {error.strerror}; set TMPDIR to a folder with room") from None
