"""Reads the files that `--probe` names."""

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from observer.errors import InputError
from observer.text import decode

MAX_BYTES = 1 << 20


class Source(NamedTuple):
    name: str  # the file's, without its folder
    text: str


# The probe that `observer doctor` tries. It uses all of the header, and reports nothing, as there is no sandbox.
TRIAL = Source(
    "trial.c",
    """#include <observer.h>
RAW_TRACEPOINT_PROBE(task_rename) { struct observer_event event = {}; observer_emit(&event); return 0; }
""",
)


def read_sources(paths: Iterable[Path]) -> tuple[Source, ...]:
    sources: dict[str, Source] = {}
    for path in paths:
        name = decode(bytes(Path(path.name)))
        if name in sources:
            raise InputError(f"two probes are named {name}; give each once, under a name of its own")
        sources[name] = Source(name, _text_of(path))
    return tuple(sources.values())


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the probe {path}: {error.strerror}; give --probe a C file") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"the probe {path} is larger than {MAX_BYTES >> 20} MiB; give --probe a C file")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"the probe {path} is not text; give --probe the C source, which BCC compiles")
    return text.replace("\r\n", "\n")
