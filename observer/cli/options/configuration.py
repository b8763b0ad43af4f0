"""Lets a service take each option from a flag, or else from the environment, or else from a file."""

import difflib
import functools
import os
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from observer.cli.messages import complain
from observer.errors import InputError
from observer.policy.document import Document, read_document
from observer.policy.loader import profile_names, read_start
from observer.sandboxes.invoker import invoker, rights_of

_NEAREST_FIRST = (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT, ParameterSource.DEFAULT_MAP)
_SELECTORS = ("labels", "names", "images", "namespaces")


def configurable(command: click.Command) -> click.Command:
    """Adds --config, whose keys are the long flags, and a variable OBSERVER_<COMMAND>_<FLAG> for each flag."""
    prefix = f"OBSERVER_{command.name}_".upper()
    options = {
        option.opts[0].removeprefix("--"): option for option in command.params if isinstance(option, click.Option)
    }
    variables = {prefix + key.upper().replace("-", "_"): option for key, option in options.items()}
    for variable, option in variables.items():
        option.envvar = [variable, *([option.envvar] if isinstance(option.envvar, str) else [])]

    def load(ctx: click.Context, param: click.Parameter, path: Path | None) -> None:
        if ctx.resilient_parsing:
            return
        _check_environment(ctx, prefix, variables)
        if path:
            ctx.default_map = _defaults(ctx, options, _read(path))

    text = f"Take options from this YAML file. Variables ({prefix}OUT and so on) override it, and flags both."
    config = click.Option(
        ["--config"],
        type=Path,
        metavar="FILE",
        envvar=f"{prefix}CONFIG",
        is_eager=True,
        expose_value=False,
        callback=load,
        help=text,
    )
    command.params.insert(0, config)
    if "all" in options:
        command.callback = functools.partial(_with_the_nearest_selection, command.callback)
    return command


def _with_the_nearest_selection(callback: Any, **arguments: Any) -> Any:
    """--all and the selectors exclude each other. A flag overrides a variable, and a variable overrides the file."""

    def distance(name: str) -> int:
        source = click.get_current_context().get_parameter_source(name)
        return _NEAREST_FIRST.index(source) if arguments[name] and source in _NEAREST_FIRST else len(_NEAREST_FIRST)

    everything, some = distance("everything"), min(map(distance, _SELECTORS))
    if some < everything:
        arguments["everything"] = False
    elif everything < some:
        arguments.update(dict.fromkeys(_SELECTORS, ()))
    return callback(**arguments)


def _check_environment(ctx: click.Context, prefix: str, variables: dict[str, click.Option]) -> None:
    """Checks the variables here, because click's own error would name a flag that was never given."""
    for name, value in os.environ.items():
        if option := variables.get(name):
            if value:
                _check(ctx, option, option.value_from_envvar(ctx), name)
        elif (
            name.startswith(prefix)
            and (close := difflib.get_close_matches(name, variables, 1, 0.9))
            and name != f"{prefix}CONFIG"
        ):
            # This is only a warning, because Kubernetes sets variables that are named after Services.
            complain(f"{name} is ignored; did you mean {close[0]}?")


def _read(path: Path) -> Document:
    try:
        with rights_of(invoker()):
            return read_document(str(path), read_start(path), "configuration", "out: runs")
    except OSError as error:
        raise InputError(f"cannot read the configuration {path}: {error.strerror}; check --config") from None


def _defaults(ctx: click.Context, options: dict[str, click.Option], document: Document) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    for spelling, value in document.data.items():
        place = document.place((spelling,))
        key = spelling.strip().lower().replace("_", "-").removeprefix("--")
        if (option := options.get(key)) is None:
            close = difflib.get_close_matches(key, options, 1)
            advice = (
                f"did you mean {close[0]}?" if close else f"the keys are the flags of `observer {ctx.info_name} --help`"
            )
            raise InputError(f"{place}: there is no option {spelling!r}; {advice}")
        if (name := str(option.name)) in defaults:
            raise InputError(f"{place}: {key} was already given in another spelling; merge the two")
        place, folder = f"{place}: {key}", Path(document.name).parent
        words = [_beside(folder, key, option, word) for word in _words(key, option, value, place)]
        defaults[name] = words if option.multiple else ",".join(words)
        _check(ctx, option, defaults[name], place)
    return defaults


def _words(key: str, option: click.Option, value: Any, place: str) -> list[str]:
    """The value as it would be typed after the flag."""
    if key == "label" and isinstance(value, dict):
        return [name if inner is None else f"{name}={_word(option, inner, place)}" for name, inner in value.items()]
    several = isinstance(value, list) and (option.multiple or key == "syscalls")
    return [_word(option, each, place) for each in (value if several else [value])]


def _word(option: click.Option, value: Any, place: str) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"{place}: expected one value; quote it if it holds brackets or ': '")
    if value is None or not str(value).strip() or "\0" in str(value):
        raise InputError(f"{place}: the value is empty or holds a NUL; correct it, or remove the key")
    if isinstance(value, str):
        return value.strip()
    # YAML does not read yes, 1.10 or 010 as text, so their spelling is lost by now.
    if option.is_flag or (type(value) is int and not option.multiple):
        return str(value)
    raise InputError(f"{place}: YAML reads this as {value}, not as text; put quotes around it")


def _beside(folder: Path, key: str, option: click.Option, word: str) -> str:
    """Makes a path in the file relative to the file's folder, since a service's working directory is arbitrary."""
    is_path = (
        getattr(option.type, "func", None) is Path
        or (key == "policy" and word.lower() not in profile_names())
        or (key in ("forward", "cri") and ":" not in word)
    )
    return str(folder / os.path.expanduser(word)) if is_path else word


def _check(ctx: click.Context, option: click.Option, value: Any, place: str) -> None:
    try:
        converted = option.type_cast_value(ctx, value)
        if option.callback:
            option.callback(ctx, option, converted)
    except click.BadParameter as error:
        raise InputError(f"{place}: {error.message}") from None
