"""Reads YAML or JSON into plain values, and remembers the line of each."""

import codecs
import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from observer.errors import InputError

MAX_BYTES = 256 * 1024
MAX_VALUES = 20_000
MAX_DEPTH = 16
MAX_CHARACTERS = 4 * MAX_BYTES
_MAX_NUMBER_CHARACTERS = 400

Location = tuple[str | int, ...]
_PLAIN_INTEGER = re.compile(r"[-+]?(0|[1-9]\d*|[1-9]\d{0,2}(_\d{3})+)")


@dataclass
class Document:
    name: str
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[Location, int] = field(default_factory=dict)
    prefix: Location = ()
    """The keys that lead to `data` in the file."""

    def part(self, location: Location) -> "Document":
        """The mapping at `location`, as a document of its own."""
        data: Any = self.data
        for key in location:
            data = data[key]
        return Document(self.name, data or {}, self.lines, (*self.prefix, *location))

    def place(self, location: Location) -> str:
        """`file:line` of a value, or of the nearest one around it."""
        location = (*self.prefix, *location)
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.name}:{self.lines.get(location, 1)}"


class _Loader(yaml.SafeLoader):
    """Stops at the limits while it reads, since PyYAML is slow and recursive."""

    depth = 0
    characters = 0
    """The length of all the values so far, with each YAML alias written out."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _fault(self.get_mark(), f"values are nested more than {MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


# JSON allows numbers such as 1e3, which YAML 1.1 would read as text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+(\.\d+)?[eE][-+]?\d+$"), list("0123456789"))


def read_document(
    name: str, content: bytes, noun: str = "policy", example: str = "workspace: [/workspace]"
) -> Document:
    if len(content) > MAX_BYTES:
        raise InputError(f"{name}: a {noun} may have at most {MAX_BYTES // 1024} KiB; cover more with each pattern")
    # Text copied from a web page has no-break spaces, which look like spaces and would silently match nothing.
    text = _untabbed_json(_decode(name, content).replace("\xa0", " "))
    document = Document(name)
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        data = None if root is None else _plain(loader, root, (), document.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        raise InputError(f"{name}:{line + 1}: {_explain(error)}") from None
    except yaml.YAMLError:
        raise InputError(f"{name}: the file holds control characters; save it as plain UTF-8 text") from None
    if not isinstance(data, dict | None):
        raise InputError(f"{name}:1: a {noun} is a mapping; begin with a key, such as `{example}`")
    document.data = data or {}
    return document


def _decode(name: str, content: bytes) -> str:
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: the text is not UTF-8; save the file as UTF-8") from None


def _untabbed_json(text: str) -> str:
    """JSON may be indented with tabs, which YAML forbids."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return text.replace("\t", " ")


def _explain(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or "the YAML is malformed"
    if "'\\t'" in problem:
        return "YAML does not allow a tab here; use spaces"
    if "'`'" in problem:
        return "a value cannot begin with a backtick; remove any Markdown fence around the text"
    if problem == "mapping values are not allowed here":
        return f"{problem}; check the indent and the line before, and quote a value that holds ': '"
    if "alias" in f"{error.context} {problem}":
        return f"{problem}; put quotes around a value that begins with *"
    if error.context and error.context_mark:
        return f"{error.context} from line {error.context_mark.line + 1}, {problem}; check brackets, quotes and indents"
    return problem


def _fault(mark: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _plain(loader: _Loader, node: yaml.Node, location: Location, lines: dict[Location, int]) -> Any:
    lines.setdefault(location, node.start_mark.line + 1)
    if len(lines) > MAX_VALUES or len(location) > MAX_DEPTH:
        raise _fault(node.start_mark, f"the file expands past {MAX_VALUES:,} values, or into itself; shorten it")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(loader, item, (*location, index), lines) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        return _mapping(loader, node, location, lines)
    _count(loader, node)
    if node.tag.endswith((":int", ":float")) and len(node.value) > _MAX_NUMBER_CHARACTERS:
        return node.value  # The time to read a number such as 1:2:3 grows with the square of its length.
    try:
        value = loader.construct_object(node)
        if type(value) is int and not _PLAIN_INTEGER.fullmatch(node.value):
            return node.value  # YAML 1.1 would make 8 of 010, and 202501 of 2025_01.
        if isinstance(value, float) and value.is_integer():
            return int(value)
        # JSON spells some characters as two surrogates.
        return value.encode("utf-16", "surrogatepass").decode("utf-16") if isinstance(value, str) else value
    except (ValueError, LookupError, AttributeError, OverflowError):
        raise _fault(node.start_mark, f"cannot read the value {node.value[:40]!r}; correct it or quote it") from None


def _count(loader: _Loader, node: yaml.Node) -> None:
    loader.characters += len(node.value)
    if loader.characters > MAX_CHARACTERS:
        raise _fault(node.start_mark, f"the file expands past {MAX_CHARACTERS:,} characters; repeat less of it")


def _mapping(loader: _Loader, node: yaml.MappingNode, location: Location, lines: dict[Location, int]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key.start_mark, "a key must be a plain word")
        _count(loader, key)
        inner = (*location, key.value)
        if key.value in mapping:
            raise _fault(key.start_mark, f"{key.value!r} was already given on line {lines[inner]}; merge the two")
        lines[inner] = key.start_mark.line + 1
        mapping[key.value] = _plain(loader, value, inner, lines)
    if isinstance(mapping.get("<<"), dict):
        return {**mapping.pop("<<"), **mapping}
    return mapping
