import pkgutil
import re
from importlib import import_module

import click

import observer.cli
from tests.support.views import invoke


def test_help_lists_every_command_in_exactly_one_group():
    modules = (import_module(f"observer.cli.{each.name}") for each in pkgutil.iter_modules(observer.cli.__path__))
    commands = [module.command.name for module in modules if isinstance(vars(module).get("command"), click.Command)]
    status, out, _ = invoke("--help")
    groups = dict(re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", out, re.MULTILINE))
    del groups["Options"]
    listed = {title: re.findall(r"^  (\S+) +\S", lines, re.MULTILINE) for title, lines in groups.items()}
    assert status == 0
    assert sorted(name for names in listed.values() for name in names) == sorted(commands)
    assert listed["Review a job"][:3] == ["review", "dismiss", "confirm"]
