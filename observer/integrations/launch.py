"""Prepares the benchmark's command for `observer watch`, and finds the harness's results afterwards."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from observer.errors import ObserverError
from observer.integrations.harnesses import Harness
from observer.integrations.lending import appended, honouring_pythonpath, lend
from observer.integrations.match_results import Skip, match_results
from observer.integrations.results import LIST_VARIABLE, RUNS_VARIABLE, announced_results
from observer.sandboxes.invoker import Invoker, rights_of


class Launch:
    """The command to run, in `argv` and `environment`. Use it with the rights of `user`, who must own `folder`."""

    def __init__(
        self, harness: Harness | None, argv: Sequence[str], runs_dir: Path, user: Invoker | None, folder: Path
    ) -> None:
        self.harness = harness
        self.argv = list(argv)
        self._runs_dir = runs_dir.absolute()
        self._listing = folder / "results.list"
        self.environment = {RUNS_VARIABLE: str(self._runs_dir), LIST_VARIABLE: str(self._listing)}
        self._started = time.time()
        self._outputs: list[Path] = []
        if harness is None:
            return
        home = Path(user.environment.get("HOME", "/") if user else os.path.expanduser("~"))
        if user:
            # sudo has reset PATH. The command is looked up with the user's rights, so root runs nothing from here.
            usual = [home / ".local/bin", Path(sys.executable).parent]
            self.environment["PATH"] = appended(os.environ.get("PATH", os.defpath), *usual)
        program, words = (parts := harness.split(argv)) or (argv, ())
        if harness.plugin_advice:
            self.argv = [*self._lend_to(program, folder), *harness.prepare(words)]
        else:
            # If the command is a script, its results could be anywhere, so look in the working folder.
            self._outputs = [_expanded(path, home) for path in harness.results(words)] if parts else [Path()]

    def _lend_to(self, program: Sequence[str], folder: Path) -> list[str]:
        self.environment |= lend(folder)
        if rewritten := honouring_pythonpath(program, (os.environ | self.environment).get("PATH", os.defpath)):
            self.environment["PYTHONPATH"] = str(folder)  # The user's own is still ignored.
            return rewritten
        # `env PYTHONPATH=. harbor run` is the usual way to name an agent of one's own.
        return [appended(word, folder) if word.startswith("PYTHONPATH=") else word for word in program]

    def results(self, skip: Skip) -> list[Path]:
        """The jobs, logs or folders that hold this command's results. Those that no plugin wrote are matched now."""
        if outputs := [path for path in self._outputs if path.exists()]:
            try:
                matched = [attempt for attempt, _ in match_results(self._runs_dir, outputs, skip, self._started)]
            except ObserverError as error:
                skip(error)
                return []
            files = [file.absolute() for attempt in matched for file in attempt.files]
            return [path for path in outputs if any(file.is_relative_to(_folder_of(path)) for file in files)]
        return [path for path in announced_results(self._listing) if path.exists()]


@contextlib.contextmanager
def launching(harness: Harness | None, argv: Sequence[str], runs_dir: Path, user: Invoker | None) -> Iterator[Launch]:
    """Yields a `Launch`. Enter the block before the daemon's threads start, and leave it after they have stopped."""
    with rights_of(user):
        # Avoid TMPDIR, which sudo may have left pointing at a folder of root's.
        folder = tempfile.TemporaryDirectory(prefix="observer-watch-", dir=user and "/tmp", ignore_cleanup_errors=True)
    try:
        with rights_of(user):
            launch = Launch(harness, argv, runs_dir, user, Path(folder.name))
        yield launch
    finally:
        with rights_of(user):
            folder.cleanup()


def _expanded(path: Path, home: Path) -> Path:
    return home.joinpath(*path.parts[1:]) if path.parts[:1] == ("~",) else path


def _folder_of(path: Path) -> Path:
    return path.absolute() if path.is_dir() else path.absolute().parent
