"""Runs the user's command in a new container, joined to the observer's own streams, terminal and signals."""

import os
import signal
import socket
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import docker
import docker.errors
from docker.utils.socket import frames_iter

from observer.errors import InputError, ObserverError
from observer.sandboxes import signals
from observer.sandboxes.docker.engine import ENGINE_ERRORS, connect
from observer.sandboxes.docker.stopping import is_paused

_CTRL_C = b"\x03"
# On a busy host, creating or starting a container takes far longer than the engine's other answers.
_ANSWER_SECONDS = 300


class ContainerCommand:
    def __init__(self, image: str, command: Sequence[str], labels: dict[str, str]) -> None:
        self._client = client = connect()
        client.timeout = _ANSWER_SECONDS
        self._has_terminal = os.isatty(0) and os.isatty(1)
        try:
            self.id: str = client.create_container(
                image,
                list(command),
                labels=labels,
                stdin_open=True,
                tty=self._has_terminal,
                # As PID 1 the command would ignore the signals that are passed on to it.
                host_config=client.create_host_config(init=True),
            )["Id"]
        except docker.errors.NotFound:
            raise InputError(f"the engine has no image {image}; fetch it with `docker pull`, or build it") from None
        except docker.errors.APIError as error:
            raise InputError(f"cannot use the image {image}: {error.explanation}; check its name") from None
        except ENGINE_ERRORS as error:
            raise ObserverError(f"the engine did not create the container: {error}; see the engine's log") from None

    def run(self) -> int:
        """Runs the container, and returns its status. Call it on the main thread, after signals.hold()."""
        try:
            stream = self._client.attach_socket(self.id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            stream._sock.settimeout(None)
            with self._raw_terminal():
                self._client.start(self.id)
                self._resize()
                threading.Thread(target=self._feed, args=(stream._sock,), name="stdin", daemon=True).start()
                self._relay_signals_while(stream)
            return int(self._client.wait(self.id)["StatusCode"])
        except ENGINE_ERRORS as error:
            cause = getattr(error, "explanation", None) or error
            raise ObserverError(f"the engine could not run the container: {cause}; see the engine's log") from None

    def remove(self) -> None:
        with suppress(*ENGINE_ERRORS):
            self._client.remove_container(self.id, v=True, force=True)

    def _relay_signals_while(self, stream: Any) -> None:
        ended, main = threading.Event(), threading.get_ident()

        def show() -> None:
            try:
                self._show(stream)
            finally:
                ended.set()
                signal.pthread_kill(main, signal.SIGCHLD)

        threading.Thread(target=show, name="stdout", daemon=True).start()
        while not ended.is_set():
            number = signal.sigwait(signals.PASSED_ON | {signal.SIGCHLD, signal.SIGWINCH})
            if number == signal.SIGWINCH:
                self._resize()
            elif number in signals.STOPPING and is_paused(self._client, self.id):
                self._kill(signal.SIGKILL)  # The engine would wake it to deliver any other signal.
            elif number != signal.SIGCHLD:
                self._kill(number)

    def _feed(self, connection: socket.socket) -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                if self._has_terminal and _CTRL_C in data and is_paused(self._client, self.id):
                    self._kill(signal.SIGKILL)
                connection.sendall(data)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)

    def _show(self, stream: Any) -> None:
        for fd, data in frames_iter(stream, self._has_terminal):  # type: ignore[no-untyped-call]
            try:
                while data:
                    data = data[os.write(fd, data) :]
            except OSError:
                self._kill(signal.SIGPIPE)

    def _kill(self, number: int) -> None:
        with suppress(docker.errors.APIError):  # it has just ended
            self._client.kill(self.id, int(number))

    def _resize(self) -> None:
        if self._has_terminal:
            with suppress(docker.errors.APIError):
                columns, lines = os.get_terminal_size(1)
                self._client.resize(self.id, lines, columns)

    @contextmanager
    def _raw_terminal(self) -> Iterator[None]:
        if not self._has_terminal:
            yield
            return
        before = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSANOW)
        try:
            yield
        finally:
            termios.tcsetattr(0, termios.TCSADRAIN, before)
