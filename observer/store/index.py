"""An SQLite index of a folder's runs. It holds nothing that cannot be read from the folder again.

The database is in memory, so a full disk cannot stop it, and root never lets SQLite open a path in a folder that
another user controls. A copy is saved in the folder, to make the next start quick.
"""

import contextlib
import os
import pickle
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from observer.rules import RunFacts
from observer.store.folder import Folder
from observer.store.progress import RunProgress, Seals
from observer.v1.service_pb2 import RunInfo

INDEX_FILE = ".index.sqlite"

_VERSION = 1
_FEWEST_RUNS_WORTH_SAVING = 200
_SCHEMA = f"""
PRAGMA user_version = {_VERSION};
CREATE TABLE runs (
    id TEXT PRIMARY KEY, name TEXT, container TEXT, started INTEGER, last_seq INTEGER, size INTEGER, saved INTEGER,
    info BLOB, stamp TEXT, has_facts INTEGER
);
CREATE INDEX runs_by_start ON runs (started, id);
CREATE INDEX unsaved_runs ON runs (id) WHERE NOT saved;
CREATE INDEX runs_by_name ON runs (name);
CREATE INDEX runs_by_container ON runs (container);
CREATE TABLE trials (trial TEXT, run TEXT, PRIMARY KEY (trial, run)) WITHOUT ROWID;
CREATE INDEX trials_by_run ON trials (run);
CREATE TABLE mounts (place TEXT, run TEXT, PRIMARY KEY (place, run)) WITHOUT ROWID;
CREATE INDEX mounts_by_run ON mounts (run);
"""
# Temporary tables hold what is true only of this process, and are left out of the saved copy.
_OWN_SCHEMA = """
PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE own (run TEXT PRIMARY KEY, seals BLOB);
CREATE TEMP TABLE facts (run TEXT PRIMARY KEY, facts BLOB);
"""
_SELECT = "SELECT info, size, saved, stamp, own.run IS NOT NULL, seals FROM runs LEFT JOIN own ON own.run = id"
_LAST_CHARACTER = "\U0010ffff"
_MAX_INTEGER = 2**63 - 1


class IndexEntry(NamedTuple):
    progress: RunProgress
    stamp: str = ""
    """Changes whenever the run's summary on the disk does."""
    own: bool = False
    """This process has written to the run."""
    seals: Seals = MappingProxyType({})

    @property
    def id(self) -> str:
        return self.progress.info.run_id


class RunIndex:
    """The index of a folder's runs. It is safe for threads. Lists come oldest first, unless they say otherwise."""

    def __init__(self, root: Folder) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._database = self._saved_copy() or _connect(_SCHEMA)
        self._database.executescript(_OWN_SCHEMA)

    def put(self, entry: IndexEntry, mounts: Sequence[str] = (), *, has_facts: bool = False) -> None:
        progress, info = entry.progress, entry.progress.info
        numbers = [min(number, _MAX_INTEGER) for number in (info.start_time_ns, info.last_seq, progress.size)]
        row = (entry.id, info.name, info.container_id, *numbers, progress.saved, info.SerializeToString(), entry.stamp)
        with self._lock, self._database as database:
            if not entry.own and database.execute("SELECT 1 FROM own WHERE run = ?", (entry.id,)).fetchone():
                return  # What was read from the disk is older than what this process has written since.
            database.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, has_facts))
            database.executemany("REPLACE INTO trials VALUES (?, ?)", ((trial, entry.id) for trial in info.trials))
            database.executemany("REPLACE INTO mounts VALUES (?, ?)", ((place, entry.id) for place in mounts))
            if entry.own:
                database.execute("REPLACE INTO own VALUES (?, ?)", (entry.id, pickle.dumps(dict(entry.seals))))

    def claim(self, run_id: str) -> None:
        """Records that this process is about to write to the run."""
        self._rows("INSERT OR IGNORE INTO own VALUES (?, NULL)", run_id)

    def forget(self, run_id: str) -> None:
        with self._lock, self._database as database:
            database.execute("DELETE FROM runs WHERE id = ?", (run_id,))
            for table in ("trials", "mounts", "own", "facts"):
                database.execute(f"DELETE FROM {table} WHERE run = ?", (run_id,))

    def get(self, run_id: str) -> IndexEntry | None:
        return next(iter(self._entries("id = ?", run_id)), None)

    def ids(self, *, saved_only: bool = False) -> set[str]:
        return {run_id for (run_id,) in self._rows("SELECT id FROM runs WHERE saved >= ?", saved_only)}

    def unfinished(self) -> set[str]:
        """The runs of other observers that are not stored in full."""
        return {run for (run,) in self._rows("SELECT id FROM runs WHERE NOT saved AND id NOT IN (SELECT run FROM own)")}

    def of_trial(self, trial: str) -> list[IndexEntry]:
        return self._entries("id IN (SELECT run FROM trials WHERE trial = ?)", trial)

    def named(self, name: str) -> list[IndexEntry]:
        return self._entries("name = ?", name)

    def of_container(self, id_prefix: str) -> list[IndexEntry]:
        return self._entries("container BETWEEN ? AND ?", id_prefix, id_prefix + _LAST_CHARACTER)

    def page(self, *, own_only: bool, before: tuple[int, str] | None = None, limit: int = -1) -> list[IndexEntry]:
        """Runs that have events, the newest first. `before` is the start time and the id of a run."""
        started, run_id = before or (_MAX_INTEGER, _LAST_CHARACTER)
        condition = "(started, id) < (?, ?) AND last_seq AND (own.run IS NOT NULL) >= ?"
        order = "started DESC, id DESC LIMIT ?"
        return self._entries(condition, min(started, _MAX_INTEGER), run_id, own_only, limit, order=order)

    def memberships(self) -> list[tuple[str, str]]:
        """Every pair of a trial and one of its runs."""
        return self._rows("SELECT trial, run FROM trials")

    def containers(self) -> list[tuple[str, str]]:
        """Every pair of a container's id and one of its runs."""
        return self._rows("SELECT container, id FROM runs WHERE container != ''")

    def with_facts(self, near: Iterable[str] | None) -> set[str]:
        """The runs that kept facts: all, or those whose mounts overlap the mounts of the runs that `near` names."""
        if near is None:
            return {run_id for (run_id,) in self._rows("SELECT id FROM runs WHERE has_facts")}
        places = {place for run_id in near for (place,) in self._rows("SELECT place FROM mounts WHERE run = ?", run_id)}
        around = {place[: end + 1] for place in places for end, character in enumerate(place) if character == "/"}
        ranges = [(place, place + _LAST_CHARACTER) for place in places] + [(place, place) for place in around]
        query = "SELECT id FROM mounts JOIN runs ON run = id WHERE place BETWEEN ? AND ? AND has_facts"
        return {run_id for bounds in ranges for (run_id,) in self._rows(query, *bounds)}

    def has_facts(self, run_id: str) -> bool:
        return bool(self._rows("SELECT 1 FROM runs WHERE id = ? AND has_facts", run_id))

    def put_facts(self, run_id: str, facts: dict[str, RunFacts]) -> None:
        self._rows("REPLACE INTO facts VALUES (?, ?)", run_id, zlib.compress(pickle.dumps(facts), 1))

    def facts(self, run_id: str) -> dict[str, RunFacts] | None:
        """The facts that each rule kept about the run, or None if this process has not judged it."""
        rows = self._rows("SELECT facts FROM facts WHERE run = ?", run_id)
        return pickle.loads(zlib.decompress(rows[0][0])) if rows else None

    def save(self) -> None:
        """Saves a copy of a large index, for the next start. A failure is harmless.

        The copy stays this user's, since a copy that another user owns is not trusted.
        """
        if len(self.ids()) >= _FEWEST_RUNS_WORTH_SAVING:
            with contextlib.suppress(OSError), self._lock, Folder(os.dup(self._root.fd), None) as root:
                root.replace({INDEX_FILE: self._database.serialize()})

    def _saved_copy(self) -> sqlite3.Connection | None:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with contextlib.suppress(OSError, sqlite3.Error, MemoryError):
            with open(os.open(INDEX_FILE, flags, dir_fd=self._root.fd), "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_uid != os.geteuid() or status.st_mode & 0o022 or not status.st_size:
                    return None
                database = _connect("")
                database.deserialize(file.read())
            checks = [database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("user_version", "quick_check")]
            return database if checks == [_VERSION, "ok"] else None
        return None

    def _entries(self, condition: str, *values: object, order: str = "started, id") -> list[IndexEntry]:
        entries = []
        for info, size, saved, stamp, own, seals in self._rows(
            f"{_SELECT} WHERE {condition} ORDER BY {order}", *values
        ):
            run = RunInfo.FromString(info)
            progress = RunProgress(run, size, run.last_seq if saved else 0, bool(saved))
            entries.append(IndexEntry(progress, stamp, bool(own), pickle.loads(seals) if seals else {}))
        return entries

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._lock, self._database as database:
            return database.execute(query, values).fetchall()


def _connect(schema: str) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.executescript(schema)
    return database
