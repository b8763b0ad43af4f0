"""Runs one query in a DuckDB that can reach neither the network nor the user's files."""

import contextlib
import json
import math
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from observer.errors import InputError
from observer.text import decode
from observer.views.query.files import RowFile

Schema = Mapping[str, Mapping[str, str]]
"""Each table's columns, with their SQL types."""

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "512MiB",  # This limit holds while the tables are filled. `ask` sets the query's own.
    # Each thread has its own buffers, so one thread per core would use up the memory limit on a large host.
    "threads": 2,
}
_ROWS_PER_FETCH = 2048
_LONGEST_LINE = 1 << 20
_COUNT_ALL = re.compile(r"\(\s*\*\s*\)")
_ASKS_FOR_COLUMNS = re.compile(r"\s*(describe|desc|show)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    rows: Iterator[list[Any]]
    """Each value is one that JSON can hold."""


class Database:
    """A database whose tables are empty until `fill` is called. It lives in `folder`, and can use no other files."""

    def __init__(self, schema: Schema, folder: Path) -> None:
        self._schema = schema
        self._db = db = duckdb.connect(folder / "observer.duckdb", config=_SETTINGS)
        db.execute("set allowed_directories = ?", [[str(folder)]])
        db.execute("set enable_external_access = false; set enable_progress_bar = false; set timezone = 'UTC'")
        for table, columns in schema.items():
            definitions = ", ".join(f'"{name}" {kind}' for name, kind in columns.items())
            db.execute(f"create table {table} ({definitions})")

    def close(self) -> None:
        self._db.close()

    def tables_in(self, sql: str) -> list[str]:
        """Returns the tables whose rows the query needs. Raises InputError for bad SQL."""
        with self._explaining_errors(sql):
            statements = self._db.extract_statements(sql)
            # A pivot's columns depend on the rows, so it cannot be checked against empty tables.
            if "pivot" in (words := _words(sql)):
                return [table for table in self._schema if table in words]
            if len(statements) > 1:
                raise InputError("the SQL holds several statements; give one at a time")
            if not statements or statements[0].type not in (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN):
                raise InputError(f"the SQL is not a query; write a SELECT over these tables:\n{listing(self._schema)}")
            self._db.sql(sql)  # This checks the query without running it.
            if _ASKS_FOR_COLUMNS.match(sql):
                return []
            return [table for table in self._schema if self._needs(sql, table)]

    def may_read(self, sql: str, column: str) -> bool:
        """Whether a query that `tables_in` accepted names the column, or takes all columns in one of the usual ways."""
        if _words(sql) & {column, "columns", "pivot", "unpivot", "summarize"} or "*" in _COUNT_ALL.sub("", sql):
            return True
        relation = self._db.sql(sql)
        return column in f"{relation.columns} {relation.types}"

    def fill(self, table: str, files: Collection[RowFile], lacking: str | None = None) -> None:
        """Loads the files into a table. `lacking` names a column that they leave out, and reading it is an error."""
        if not files:
            return
        columns = self._schema[table]
        as_written = {name: "BIGINT" if kind == "TIMESTAMP" else kind for name, kind in columns.items()}
        values = (f'make_timestamp("{name}")' if kind == "TIMESTAMP" else f'"{name}"' for name, kind in columns.items())
        longest = max(_LONGEST_LINE, *(file.longest_line for file in files))
        with self._explaining_errors(table):
            self._db.execute(
                f"insert into {table} select {', '.join(values)} from read_json(?, format = 'newline_delimited', "
                f"compression = 'zstd', hive_partitioning = false, maximum_object_size = {longest}, "
                f"columns = {as_written})",
                [[str(file.path) for file in files]],
            )
        if lacking:
            advice = f"the query reads {table}.{lacking} without naming it; add the comment /* {lacking} */"
            self._db.execute(
                f"alter table {table} rename to stored_{table}; create view {table} as "
                f"select * replace (coalesce({lacking}, error('{advice}')) as {lacking}) from stored_{table}"
            )

    def ask(self, sql: str, memory_mib: int) -> Answer:
        """Runs the user's SQL, which no other method does. Call it only once, because it locks the configuration."""
        with self._explaining_errors(sql):
            self._db.execute(f"set memory_limit = '{memory_mib:d}MiB'; set lock_configuration = true")
            columns = self._db.execute(sql).description or []
        return Answer([name for name, *_ in columns], self._rows([str(kind) == "JSON" for _, kind, *_ in columns], sql))

    def _rows(self, is_json: Sequence[bool], sql: str) -> Iterator[list[Any]]:
        with self._explaining_errors(sql):
            while rows := self._db.fetchmany(_ROWS_PER_FETCH):
                for row in rows:
                    yield [_plain(value, parse) for value, parse in zip(row, is_json, strict=True)]

    def _needs(self, sql: str, table: str) -> bool:
        self._db.begin()
        try:
            self._db.execute(f"drop table {table}")
            self._db.sql(sql)
        except duckdb.CatalogException:
            return True
        finally:
            self._db.rollback()
        return False

    @contextlib.contextmanager
    def _explaining_errors(self, sql: str) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise InputError(f"cannot run the query: {self._explained(error, sql)}") from None
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise

    def _explained(self, error: duckdb.Error, sql: str) -> str:
        cause = str(error).strip()
        first_line = cause.partition("\n")[0]
        if isinstance(error, duckdb.OutOfMemoryException):
            return f"{first_line}; raise --memory, or ask about fewer rows"
        if isinstance(error, duckdb.PermissionException):
            return f"{first_line}; a query can use no file and no extension. `observer export` writes data for DuckDB"
        if isinstance(error, duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException):
            named = {table: columns for table, columns in self._schema.items() if table in _words(sql)}
            shown = self._schema if isinstance(error, duckdb.CatalogException) else named or self._schema
            return f"{cause}\n\n{listing(shown)}"
        return cause


def listing(schema: Schema, width: int = 100) -> str:
    return "\n".join(
        textwrap.fill(", ".join(columns), width, initial_indent=f"  {table:<11}", subsequent_indent=" " * 13)
        for table, columns in schema.items()
    )


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))


def _plain(value: Any, is_json: bool = False) -> Any:
    match value:
        case str() if is_json:
            return _plain(json.loads(value))
        case None | str() | int():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {str(_plain(key)): _plain(item) for key, item in value.items()}
        case datetime():
            return value.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"
        case timedelta():
            return value.total_seconds()
        case bytes():
            return decode(value)
    return str(value)
