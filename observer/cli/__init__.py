"""The `observer` command. Each subcommand is the `command` of the module with its name."""

import errno
import gc
import importlib
import io
import os
import sys
from typing import NoReturn

import click
from click.shell_completion import CompletionItem

from observer import __version__
from observer.errors import ObserverError
from observer.linux import signal
from observer.text import printable

GROUPS = {
    "Get started": ("demo", "doctor", "completion"),
    "Observe sandboxes": ("watch", "run", "daemon", "evaluator", "mark", "match"),
    "Follow them live": ("top", "tail"),
    "Review a job": ("review", "dismiss", "confirm", "compare", "audit"),
    "Look into runs": ("report", "query", "diff", "events", "export", "digest"),
    "Prepare tasks": ("check-task", "policy"),
}
COMMANDS = tuple(name for names in GROUPS.values() for name in names)
LINUX_ONLY = ("demo", "watch", "run", "daemon", "evaluator", "match")


def _refusing(name: str) -> click.Command:
    """Stands in for a command whose module cannot even be imported on this system."""

    def refuse() -> None:
        raise ObserverError(
            f"`observer {name}` works only on Linux; run it there, and then review, audit or query its folder of runs "
            "here, or follow it with `observer top --socket HOST:PORT`"
        )

    any_arguments = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, any_arguments, refuse, short_help="Only on Linux.", add_help_option=False)


class _LazyGroup(click.Group):
    """Imports only the subcommand in use, so that `observer mark` starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name in LINUX_ONLY and sys.platform != "linux":
            return _refusing(cmd_name)
        # The objects that imports make are never freed, so searching them for garbage would only waste time.
        gc.disable()
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        gc.freeze()
        gc.enable()
        command.short_help = command.get_short_help_str(limit=200)  # Otherwise click cuts the help to one line.
        if ctx.resilient_parsing:
            importlib.import_module(f"{__name__}.completion").add_hints(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, names in GROUPS.items():
            commands = {name.ljust(width): self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl([(name, command.short_help or "") for name, command in commands.items() if command])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would exit with 1, which says that a gate failed
            return _reader_left()

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name) for name in COMMANDS if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="observer")
def observer() -> None:
    """Tell whether an agent cheated, overstepped, left a mess, or was failed by its harness."""


def main() -> NoReturn:
    """Runs a subcommand, and exits with the status that it returns."""
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115 (it was closed, as by >&-)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A sandbox's text need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.platform == "win32":  # Output that is piped would be in a code page, which lacks most characters.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        status = observer(prog_name="observer", standalone_mode=False)
        sys.stdout.flush()
    except ObserverError as error:
        print("observer:", "\n".join(printable(line) for line in str(error).split("\n")), file=sys.stderr)
        if os.environ.get("OBSERVER_LOG") == "debug":
            print(*getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        status = error.exit_code
    except MemoryError:  # A traceback would exit with 1, which says that a gate failed.
        print("observer: out of memory; allow it more, or name fewer runs at a time", file=sys.stderr)
        status = ObserverError.exit_code
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        status = _reader_left()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        print(
            f"observer: cannot write the output: {error.strerror}; free some space, or send it elsewhere",
            file=sys.stderr,
        )
        _drop_output()
        status = ObserverError.exit_code
    sys.exit(status or 0)


def _reader_left() -> int:
    _drop_output()
    return 128 + signal.SIGPIPE


def _drop_output() -> None:
    """Points stdout at /dev/null, because Python flushes it once more as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
