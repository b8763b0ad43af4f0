"""The part of libbpf that the observer uses. Failures are OSErrors."""

import ctypes
import functools
import os
from collections.abc import Iterator
from ctypes import byref, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

SONAME = "libbpf.so.1"
CARRIED = Path(__file__).with_name(SONAME)
"""The manylinux wheel has this copy. A build from source uses the system's."""

_SIGNATURES: dict[str, list[Any]] = {  # the result, then the arguments
    "libbpf_version_string": [c_char_p],
    "libbpf_set_print": [c_void_p, c_void_p],
    "bpf_object__open_file": [c_void_p, c_char_p, c_void_p],
    "bpf_object__load": [c_int, c_void_p],
    "bpf_object__close": [None, c_void_p],
    "bpf_object__find_map_by_name": [c_void_p, c_void_p, c_char_p],
    "bpf_object__find_program_by_name": [c_void_p, c_void_p, c_char_p],
    "bpf_object__next_program": [c_void_p, c_void_p, c_void_p],
    "bpf_btf_get_next_id": [c_int, c_uint32, c_void_p],
    "bpf_program__set_attach_target": [c_int, c_void_p, c_int, c_char_p],
    "bpf_program__set_autoload": [c_int, c_void_p, c_bool],
    "bpf_program__attach": [c_void_p, c_void_p],
    "bpf_program__fd": [c_int, c_void_p],
    "bpf_link__destroy": [c_int, c_void_p],
    "bpf_map__fd": [c_int, c_void_p],
    "bpf_map__key_size": [c_uint32, c_void_p],
    "bpf_map__value_size": [c_uint32, c_void_p],
    "bpf_map__set_max_entries": [c_int, c_void_p, c_uint32],
    "bpf_map__set_initial_value": [c_int, c_void_p, c_char_p, c_size_t],
    "bpf_map_lookup_elem": [c_int, c_int, c_char_p, c_void_p],
    "bpf_map_lookup_and_delete_elem": [c_int, c_int, c_char_p, c_void_p],
    "bpf_map_update_elem": [c_int, c_int, c_char_p, c_char_p, c_uint64],
    "bpf_map_get_next_key": [c_int, c_int, c_char_p, c_void_p],
    "bpf_prog_test_run_opts": [c_int, c_int, c_void_p],
}

_messages: list[str] = []


def _keep_warning(level: int, template: bytes, arguments: int) -> int:
    if level == 0:
        text = ctypes.create_string_buffer(1 << 24 if b"PROG LOAD LOG" in template else 1024)
        ctypes.CDLL(None).vsnprintf(text, c_size_t(len(text)), template, c_void_p(arguments))
        _messages.append(text.value.decode(errors="replace")[-4000:])
    return 0


_PRINTER = ctypes.CFUNCTYPE(c_int, c_int, c_char_p, c_void_p)(_keep_warning)


@functools.cache
def library(*, slow: bool = False) -> ctypes.CDLL:
    """Loads libbpf. Only calls through the `slow` handle release Python's global lock, which is costly to win back."""
    loaded = (ctypes.CDLL if slow else ctypes.PyDLL)(str(CARRIED) if CARRIED.exists() else SONAME, use_errno=True)
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    loaded.libbpf_set_print(_PRINTER)
    return loaded


def version() -> str:
    return str(library().libbpf_version_string().decode().removeprefix("v"))


def warnings() -> str:
    """What libbpf has complained of, with the end of any verifier log."""
    return "".join(_messages)


def _checked(result: int | None) -> int:
    if result is None or result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


class _RunOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("data", c_void_p * 2),
        ("data_sizes", c_uint32 * 2),
        ("context", c_void_p),
        ("context_out", c_void_p),
        ("context_size", c_uint32),
        ("results", c_uint32 * 7),
    )


class Map:
    def __init__(self, handle: int) -> None:
        self._handle = handle
        self._key = ctypes.c_char * library().bpf_map__key_size(handle)
        self._value = ctypes.c_char * library().bpf_map__value_size(handle)

    @functools.cached_property
    def fd(self) -> int:
        return _checked(library().bpf_map__fd(self._handle))

    def resize(self, entries: int) -> None:
        _checked(library().bpf_map__set_max_entries(self._handle, entries))

    def preset(self, value: bytes) -> None:
        _checked(library().bpf_map__set_initial_value(self._handle, value, len(value)))

    def get(self, key: bytes) -> bytes | None:
        value = self._value()
        return None if library().bpf_map_lookup_elem(self.fd, key, value) else value.raw

    def pop(self, key: bytes) -> bytes | None:
        value = self._value()
        return None if library().bpf_map_lookup_and_delete_elem(self.fd, key, value) else value.raw

    def put(self, key: bytes, value: bytes) -> None:
        _checked(library().bpf_map_update_elem(self.fd, key, value, 0))

    def __iter__(self) -> Iterator[bytes]:
        key, previous = self._key(), None
        while not library().bpf_map_get_next_key(self.fd, previous, key):
            yield (previous := key.raw)


class BpfProgram:
    def __init__(self, handle: int) -> None:
        self.handle = handle

    @functools.cached_property
    def fd(self) -> int:
        return _checked(library().bpf_program__fd(self.handle))

    def leave_out(self) -> None:
        _checked(library().bpf_program__set_autoload(self.handle, False))

    def run(self, *arguments: int) -> None:
        context = (c_uint64 * len(arguments))(*arguments)
        options = _RunOptions(
            size=ctypes.sizeof(_RunOptions), context=ctypes.addressof(context), context_size=ctypes.sizeof(context)
        )
        _checked(library().bpf_prog_test_run_opts(self.fd, byref(options)))


def misses(fd: int, pid: int | str = "self") -> int:
    """How often the kernel skipped a process's program because it was already running on that CPU."""
    facts = Path(f"/proc/{pid}/fdinfo/{fd}").read_bytes()
    return int(facts.partition(b"recursion_misses:")[2].split()[0])


class Object:
    def __init__(self, path: Path) -> None:
        self._handle = _checked(library().bpf_object__open_file(os.fsencode(path), None))
        self._links: list[int] = []

    def map(self, name: str) -> Map:
        return Map(_checked(library().bpf_object__find_map_by_name(self._handle, name.encode())))

    def program(self, name: str) -> BpfProgram:
        return BpfProgram(_checked(library().bpf_object__find_program_by_name(self._handle, name.encode())))

    def load(self) -> None:
        if library().bpf_btf_get_next_id(0, byref(c_uint32())) < 0:
            self._do_without_modules()
        _checked(library(slow=True).bpf_object__load(self._handle))

    def _do_without_modules(self) -> None:
        """Keeps libbpf from searching the kernel's modules during the load, which needs CAP_SYS_ADMIN.

        It searches them for any optional name that the kernel lacks, and before 1.3 a refusal fails the whole load.
        It tries only once, though, so let it try now, in a lookup whose failure changes nothing.
        """
        program = library().bpf_object__next_program(self._handle, None)
        library(slow=True).bpf_program__set_attach_target(program, 0, b"a name that no kernel has")

    def attach(self, program: BpfProgram) -> None:
        self._links.append(_checked(library(slow=True).bpf_program__attach(program.handle)))

    def close(self) -> None:
        while self._links:
            library(slow=True).bpf_link__destroy(self._links.pop())
        library(slow=True).bpf_object__close(self._handle)
