"""Finds what a tool call asks for: in its arguments, or in a message if the agent has no function calling."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from observer.inputs import parse_json
from observer.trajectories.model import MAX_TEXT

_COMMAND_KEYS = ("command", "cmd", "keystrokes", "chars", "code", "script", "input")
_PATH_KEYS = ("path", "file_path", "file", "notebook_path")
_MAX_ARGUMENTS = 1 << 20  # characters of JSON text

# These loops are possessive, so that a long text costs neither backtracking nor memory for it.
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_SCRIPTED_CALL = re.compile(r"\btools\.\w+\(")
_SCRIPTED_COMMAND = re.compile(rf"""\b(?:cmd|chars)["']?\s*+:\s*+({_JSON_STRING}|'(?:[^'\\]++|\\.)*+'|`[^`]*+`)""")
_JSON_KEYSTROKES = re.compile(rf'"keystrokes"\s*+:\s*+({_JSON_STRING})', re.DOTALL)
_XML_KEYSTROKES = re.compile(r"<keystrokes[^<>]*+>(.*?)(?:</keystrokes>|\Z)", re.DOTALL)
# OpenHands stops the model at `</function`, so the last tag may be missing.
_FUNCTION = re.compile(r"<function=([^<>\s]++)>(.*?)(?:</function|\Z)", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^<>\s]++)>(.*?)(?:</parameter>|\Z)", re.DOTALL)
_BASH_BLOCK = re.compile(r"```(?:bash|mswea_bash_command)[ \t\r]*+\n")


def call_text(arguments: object) -> str:
    """A call's command and the file that it names, or else all its values. The arguments may still be JSON text."""
    if isinstance(arguments, str) and arguments.startswith("{") and len(arguments) <= _MAX_ARGUMENTS:
        with suppress(ValueError, RecursionError):
            arguments = parse_json(arguments)
    if isinstance(arguments, dict):
        arguments = [arguments[key] for key in (*_COMMAND_KEYS, *_PATH_KEYS) if key in arguments] or arguments
    words, room = [], MAX_TEXT
    for value in _values(arguments):
        words.append(value[:room])
        if (room := room - len(value) - 1) < 0:
            break
    return _without_script(" ".join(words))


def _values(value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, int | float):
        yield json.dumps(value)
    elif isinstance(value, list | dict) and depth < 8:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item, depth + 1)


def _without_script(text: str) -> str:
    """Extracts the commands from the JavaScript by which Codex may call tools. The script follows if it does more."""
    if not (calls := _SCRIPTED_CALL.findall(text)) or not {"tools.exec_command(", "tools.write_stdin("} & {*calls}:
        return text
    commands = [_unquoted(literal) for literal in _SCRIPTED_COMMAND.findall(text)]
    return "\n".join(commands if len(commands) == len(calls) else [*commands, text])[:MAX_TEXT]


def _unquoted(literal: str) -> str:
    try:
        return str(json.loads(literal, strict=False))
    except ValueError:  # Matching ignores quotes and most escapes, so these may stay.
        return literal[1:-1][:MAX_TEXT]


def written_calls(message: str) -> Iterator[tuple[str, str]]:
    """The tool and the text of each call in a reply of OpenHands, Terminus (XML or JSON) or mini-swe-agent."""
    if _FUNCTION.search(message):
        for call in _FUNCTION.finditer(message):
            parameters = _PARAMETER.findall(call[2][:_MAX_ARGUMENTS])
            yield call[1], call_text({name: value.strip("\n") for name, value in parameters})
    elif _XML_KEYSTROKES.search(message):
        yield from (("bash_command", keys[1][:MAX_TEXT]) for keys in _XML_KEYSTROKES.finditer(message))
    elif _JSON_KEYSTROKES.search(message):  # Terminus accepts JSON that is unfinished, or has prose around it.
        yield from (("bash_command", _unquoted(keys[1])[:MAX_TEXT]) for keys in _JSON_KEYSTROKES.finditer(message))
    elif (command := bash_block(message)) is not None:
        yield "bash", command


def bash_block(message: str) -> str | None:
    """The command in a reply's block of bash, if there is exactly one."""
    blocks = _BASH_BLOCK.split(message, 2)[1:]
    return blocks[0].partition("\n```")[0].strip()[:MAX_TEXT] if len(blocks) == 1 else None
