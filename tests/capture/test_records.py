"""Python's view of the kernel's records against the compiled C."""

import ctypes
import enum
import re
import subprocess

import pytest

from observer.capture import records, syscalls
from observer.capture.decoding.record import BLOB
from observer.capture.decoding.syscalls import COUNT
from tests.support.machine import CHECKOUT, require_programs

HEADER = CHECKOUT / "probes" / "records.h"
PREFIXES = {"BlobState": "BLOB_", "Blindness": "BLIND_", "Rank": "", "RingOp": "RING_"}


def classes(base):
    return [each for each in vars(records).values() if isinstance(each, type) and base in each.__bases__]


def c_name(layout):
    return re.sub(r"(?<!^)(?=[A-Z])", "_", layout.__name__.removeprefix("Kernel")).lower()


def claims():
    for layout in classes(ctypes.Structure):
        struct = f"struct {c_name(layout)}"
        yield f"sizeof({struct}) == {ctypes.sizeof(layout)}"
        for name, _ in layout._fields_:
            yield f"__builtin_offsetof({struct}, {name}) == {getattr(layout, name).offset}"
            yield f"sizeof((({struct} *)0)->{name}) == {getattr(layout, name).size}"
    for values in classes(enum.IntEnum):
        for value in values:
            yield f"{PREFIXES.get(values.__name__, values.__name__.upper() + '_')}{value.name} == {int(value)}"
    for name, value in (vars(syscalls) | vars(records)).items():
        if name.isupper() and isinstance(value, int):
            yield f"{name} == {value}"
    yield f"sizeof(struct blob) == {BLOB.size} && sizeof(struct count) == {COUNT.size}"


def compile_claims(claims):
    require_programs("cc")
    source = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    command = ["cc", "-fsyntax-only", "-Werror", "-Wpadded", "-include", HEADER, "-xc", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=False)


def test_every_size_offset_and_constant_agrees_and_no_struct_has_hidden_padding():
    done = compile_claims(claims())
    assert done.returncode == 0, done.stderr


def test_a_false_claim_would_be_noticed():
    assert "sizeof(struct header) == 1" in compile_claims(["sizeof(struct header) == 1"]).stderr


@pytest.mark.parametrize("struct", re.findall(r"^struct (\w+) \{", HEADER.read_text(), re.MULTILINE))
def test_every_struct_has_a_mirror(struct):
    assert struct in {c_name(layout) for layout in classes(ctypes.Structure)}
