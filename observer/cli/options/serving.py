"""Options shared by the commands that serve the API."""

import functools
import grp
import re
from pathlib import Path
from typing import Any

import click

from observer.cli.options.connecting import Command, tls_options, with_options
from observer.service import ServiceOptions
from observer.store import Retention
from observer.telemetry import Telemetry

_BYTES = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class _Quantity(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A positive number with a unit."""

    def __init__(self, name: str, units: dict[str, int], examples: str) -> None:
        self.name, self._units, self._examples = name, units, examples

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*([a-z]+)\s*", str(value).lower())
        amount = round(float(match[1]) * self._units.get(match[2], 0)) if match else 0
        if not amount:
            self.fail(f"{value!r} is not a positive {self.name} with a unit; write it like {self._examples}")
        return amount


def _group_id(ctx: click.Context, param: click.Parameter, name: str | None) -> int | None:
    if name is None:
        return None
    try:
        return int(name) if re.fullmatch(r"[0-9]{1,9}", name) else grp.getgrnam(name).gr_gid
    except KeyError:
        raise click.BadParameter(f"there is no group {name!r}; create it with groupadd, or give a number") from None


_LISTENING = (
    click.option("--socket", type=Path, metavar="PATH", help="Listen on this Unix socket."),
    click.option("--group", callback=_group_id, metavar="NAME", help="Let this group use the socket."),
    click.option("--listen", metavar="HOST:PORT", help="Also listen on TCP, with mutual TLS."),
    click.option("--insecure-loopback", is_flag=True, help="Let --listen on loopback go without TLS."),
    tls_options,
)
_FORWARDING = click.option(
    "--forward", metavar="ADDRESS", help="Send runs to the evaluator service at a socket or HOST:PORT."
)
_RECEIVING = click.option(
    "--give-up-after",
    type=_Quantity("time", _SECONDS, "60s or 10m"),
    help="Close a run whose observer has been silent this long, such as 60s. It can then fail, but not pass.",
)
_RETENTION = (
    click.option(
        "--retain-size",
        type=_Quantity("size", _BYTES, "500MB or 20GiB"),
        help="Delete the oldest finished runs while all together exceed this, such as 20GB.",
    ),
    click.option(
        "--retain-age",
        type=_Quantity("age", _SECONDS, "90m, 12h or 30d"),
        help="Delete runs this long after their verdict, such as 30d.",
    ),
)
_TELEMETRY = (
    click.option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here."),
    click.option("--otlp", metavar="URL", help="Send each trial as a trace to this OTLP/HTTP collector."),
)
log_json_option = click.option("--log-json", is_flag=True, help="Log one JSON object per line.")


def serving_options(command: Command, *, forwarding: bool = True) -> Command:
    """Passes `serving: ServiceOptions`."""

    @functools.wraps(command)
    def wrapper(retain_size: int | None, retain_age: int | None, **arguments: Any) -> Any:
        names = ["socket", "group", "listen", "insecure_loopback", "tls", "forward" if forwarding else "give_up_after"]
        serving = ServiceOptions(
            retention=Retention(retain_size, retain_age),
            telemetry=Telemetry(arguments.pop("metrics"), arguments.pop("otlp")),
            **{name: arguments.pop(name) for name in names},
        )
        return command(serving=serving, **arguments)

    return with_options(wrapper, [*_LISTENING, _FORWARDING if forwarding else _RECEIVING, *_RETENTION, *_TELEMETRY])
