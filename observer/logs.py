"""The observer's own log, on stderr: lines for people, or JSON for machines."""

import contextlib
import logging
import os
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from observer.secrets.text import redact_str
from observer.text import printable

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
_settings = ("warning", False)


class _ForgivingLogger(structlog.WriteLogger):
    """A log that is on a full disk, or whose reader has left, must not stop the work that it describes."""

    def msg(self, message: str) -> None:
        with contextlib.suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


def _redact(logger: WrappedLogger, method: str, entry: EventDict) -> EventDict:
    """Removes secrets from a log entry, since a cause or a traceback may quote a command or a URL."""
    return {key: redact_str(v) if isinstance(v, str) and key != "event" else v for key, v in entry.items()}


def _escape(logger: WrappedLogger, method: str, entry: EventDict) -> EventDict:
    """Escapes control characters in a log entry, since names and causes may come from a sandbox."""
    return {key: printable(v) if isinstance(v, str) and key != "exception" else v for key, v in entry.items()}


def settings() -> tuple[str, bool]:
    """The arguments of the last call to `configure`, so that a child process can log in the same way."""
    return _settings


def configure(level: str = "info", as_json: bool = False) -> None:
    """Sets up logging. The variable OBSERVER_LOG overrides the level."""
    global _settings
    _settings = level, as_json
    colours = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    rendering: list[Processor] = (
        [structlog.processors.JSONRenderer()]
        if as_json
        else [_escape, structlog.dev.ConsoleRenderer(pad_level=False, colors=colours, sort_keys=False)]
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso" if as_json else "%H:%M:%S", utc=as_json),
            structlog.processors.format_exc_info,
            _redact,
            *rendering,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(
            _LEVELS.get(os.environ.get("OBSERVER_LOG", "").lower(), _LEVELS[level])
        ),
        logger_factory=lambda *_: _ForgivingLogger(sys.stderr),
    )
