"""Lets a plugin in a harness's process call the observer's code in the observer's own Python.

The harness may have another version of Python, and need not have gRPC or any other dependency of this package. So the
plugins and this module import only the standard library, and keep to the syntax of Python 3.10. Calls and answers
travel as lines of JSON over the pipes of a child process.
"""

import contextlib
import functools
import importlib
import itertools
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from observer.errors import ObserverError

PYTHON_VARIABLE = "OBSERVER_PYTHON"

# Each call to the daemon has its own shorter deadline, so this one is reached only if the child hangs.
_TIMEOUT_SECONDS = 600

log = logging.getLogger(__name__)


def create(path: str, *arguments: Any) -> Any:
    """An instance of `module:Class`: in a child process if OBSERVER_PYTHON names an interpreter, or else in this one.

    Its methods must be safe for threads, and take and return only what JSON can hold.
    """
    python = os.environ.get(PYTHON_VARIABLE)
    return _Proxy(python, path, arguments) if python else _load(path)(*arguments)


def _load(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name)


class _Gone(ObserverError):
    """The child has ended, or never started."""


class _Proxy:
    """Its methods block, and raise `ObserverError` if the call failed in the child.

    A child that dies is replaced. A call that it left unanswered is tried only once more, since it may be the cause.
    """

    def __init__(self, python: str, path: str, arguments: tuple[Any, ...]) -> None:
        self._start = functools.partial(_Child, python, path, arguments)
        self._child = self._start()
        self._replacing = threading.Lock()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: self._call(method, arguments)

    def _call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        child = self._child
        try:
            return child.call(method, arguments)
        except _Gone as gone:
            with self._replacing:
                if child is self._child:
                    log.warning("observer: %s", gone)
                    self._child = self._start()
        return self._child.call(method, arguments)


class _Child:
    def __init__(self, python: str, path: str, arguments: tuple[Any, ...]) -> None:
        self._python = python
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self._sending = threading.Lock()
        self._why_gone = ""
        try:
            # -I keeps the harness's PYTHONPATH out. In its own session the child outlasts Ctrl-C, after which the
            # harness still reports the trials that it cancels. The child ends when this process closes the pipe.
            self._process = subprocess.Popen(
                [python, "-I", "-m", __name__, path, json.dumps(arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            self._why_gone = f"cannot run {python}: {error.strerror}; check {PYTHON_VARIABLE}"
        else:
            threading.Thread(target=self._receive, name="observer", daemon=True).start()

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        number, answer = next(self._numbers), Future[Any]()
        request = json.dumps([number, method, arguments], default=str).encode() + b"\n"
        with self._sending:
            if self._why_gone:
                raise _Gone(self._why_gone)
            self._waiting[number] = answer
            assert self._process.stdin
            with contextlib.suppress(BrokenPipeError):  # The receiving thread notices it too, and answers.
                self._process.stdin.write(request)
                self._process.stdin.flush()
        return answer.result(_TIMEOUT_SECONDS)

    def _receive(self) -> None:
        assert self._process.stdout
        # A child that is killed may leave half a line.
        with contextlib.suppress(ValueError):
            for number, kind, value in map(json.loads, self._process.stdout):
                if kind == "warning":
                    log.warning("%s", value)
                elif kind == "error":
                    self._waiting.pop(number).set_exception(ObserverError(value))
                else:
                    self._waiting.pop(number).set_result(value)
        status = self._process.wait()
        with self._sending:
            self._why_gone = f"the plugin's helper, {self._python}, ended with status {status}; see its output above"
            for answer in self._waiting.values():
                answer.set_exception(_Gone(self._why_gone))


class _Server(logging.Handler):
    """The child. It passes its warnings on, so that they reach the harness's log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A stray print must not be taken for an answer.
        self._sending = threading.Lock()

    def serve(self, target: object) -> None:
        for request in sys.stdin.buffer:
            threading.Thread(target=self._answer, args=(target, *json.loads(request))).start()

    def emit(self, record: logging.LogRecord) -> None:
        self._send(None, "warning", record.getMessage())

    def _answer(self, target: object, number: int, method: str, arguments: list[Any]) -> None:
        try:
            self._send(number, "result", getattr(target, method)(*arguments))
        except Exception as error:
            self._send(number, "error", str(error) if isinstance(error, ObserverError) else repr(error))

    def _send(self, number: int | None, kind: str, value: Any) -> None:
        with self._sending, contextlib.suppress(BrokenPipeError):
            self._answers.write(json.dumps([number, kind, value]).encode() + b"\n")
            self._answers.flush()


if __name__ == "__main__":
    server = _Server()
    logging.getLogger().addHandler(server)
    server.serve(_load(sys.argv[1])(*json.loads(sys.argv[2])))
