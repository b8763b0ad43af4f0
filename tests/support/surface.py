"""What docs/compatibility.md calls public, as sets of names. Run as a module, it adds new ones to the list."""

import enum
import inspect
import pkgutil

import click

from observer.cli import observer
from observer.evaluator import TrialVerdict
from observer.evaluator.opinion import JudgedVerdict
from observer.policy import profile_names
from observer.policy.schema import json_schema
from observer.rules.registry import BUILT_IN, rule_settings
from observer.v1 import delivery_pb2, events_pb2, service_pb2
from tests.support.machine import CHECKOUT

LIST = CHECKOUT / "tests" / "surface.txt"

# With the members that are public. None: all that have no leading underscore.
PYTHON = {
    **dict.fromkeys(f"observer.client.{name}" for name in pkgutil.resolve_name("observer.client").__all__),
    **dict.fromkeys(
        ("observer.client.Trial", "observer.client.AsyncTrial"), "name run_ids verdict phase step complete"
    ),
    "observer.errors.ObserverError": "",
    "observer.errors.InputError": "",
    "observer.evaluator.Evaluator": "__init__ feed verdict",
    "observer.evaluator.audit": "",
    "observer.evaluator.judge_trials": "",
    "observer.events.as_json": "",
    "observer.policy.load_policy": "",
    "observer.recording.Recording": "__init__ events",
    "observer.text.decode": "",
    "observer.rules.Rule": "name doc severity weight compromises needs Settings start applies report withdraw "
    "conclude finding cannot_see has_room facts across_runs configure wants refilter",
    "observer.rules.Run": "process actor agent",
    "observer.rules.Change": "verb path placed",
    "observer.rules.Process": "number pid parent program step phase code signal alive chain",
    "observer.rules.Step": "number phase name command code signal running",
    **{f"observer.rules.{name}": None for name in ("Doc", "Filter", "RunFacts")},
    "observer.rules.RuleSettings": "severity weight",
    **{f"observer.rules.{name}": None for name in ("Actor", "Blame", "Evidence", "Phase", "Severity", "Verb")},
}


def current():
    sources = (_commands(observer, "observer"), _protocol(), _json(), _python())
    return {owner: set(names) for source in sources for owner, names in source}


def listed():
    lines = (line.partition(":") for line in LIST.read_text().splitlines())
    return {owner: set(names.split()) for owner, _, names in lines}


def beyond(these, those):
    """What the first has and the second lacks."""
    extra = {owner: names - those.get(owner, set()) for owner, names in these.items()}
    return {owner: names for owner, names in extra.items() if names or owner not in those}


def _commands(command, name):
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    yield f"command {name}", [flag for option in options for flag in (*option.opts, *option.secondary_opts)]
    if isinstance(command, click.Group):
        context = click.Context(command)
        for inner in command.list_commands(context):
            yield from _commands(command.get_command(context, inner), f"{name} {inner}")


def _protocol():
    for file in (module.DESCRIPTOR for module in (events_pb2, service_pb2, delivery_pb2)):
        for service in file.services_by_name.values():
            calls = (f"{call.name}({call.input_type.name}){call.output_type.name}" for call in service.methods)
            yield f"service {service.name}", calls
        yield from _declared(file.message_types_by_name.values(), file.enum_types_by_name.values())


def _declared(messages, enums):
    for each in enums:
        yield f"enum {each.full_name}", [f"{value.name}={value.number}" for value in each.values]
    for each in messages:
        if not each.GetOptions().map_entry:
            yield f"message {each.full_name}", [f"{field.name}={field.number}" for field in each.fields]
            yield from _declared(each.nested_types, each.enum_types)


def _json():
    yield "profiles", profile_names()
    yield "rules", [rule.name for rule in BUILT_IN]
    yield from _keys("policy", json_schema(rule_settings()))
    yield from _keys("verdict", JudgedVerdict.model_json_schema(mode="serialization"))
    yield from _keys("trial", TrialVerdict.model_json_schema(mode="serialization"))


def _keys(path, schema, definitions=None):
    definitions = definitions or schema.get("$defs")
    if isinstance(schema, bool):
        return
    if reference := schema.get("$ref"):
        schema = definitions[reference.rpartition("/")[2]]
    if keys := schema.get("properties"):
        yield f"keys {path}", keys
        for key, inner in keys.items():
            yield from _keys(f"{path}.{key}", inner, definitions)
    for inner in (*schema.get("anyOf", ()), schema.get("items", False)):
        yield from _keys(path, inner, definitions)


def _python():
    for name, members in PYTHON.items():
        thing = pkgutil.resolve_name(name)
        if inspect.isfunction(thing):
            yield f"function {name}", _parameters(thing)
            continue
        present = _members(thing)
        chosen = [each for each in present if members is None or each in members.split()]
        yield f"class {name}", chosen
        for member in chosen:
            if inspect.isroutine(method := getattr(thing, member, None)) and not issubclass(thing, enum.Enum):
                yield f"function {name}.{member}", _parameters(method)


def _members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("observer")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return {name for name in names if not name.startswith("_") or name == "__init__"}


def _parameters(function):
    """Each with its place, unless it can only be named."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return [
        each.name if each.kind is each.KEYWORD_ONLY else f"{place}={each.name}"
        for place, each in enumerate(parameters, 1)
    ]


if __name__ == "__main__":
    before, now = listed(), current()
    merged = {owner: sorted(before.get(owner, set()) | now.get(owner, set())) for owner in sorted(before | now)}
    LIST.write_text("".join(" ".join([f"{owner}:", *names]) + "\n" for owner, names in merged.items()))
