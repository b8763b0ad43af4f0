"""Programs of the machine's 32-bit architecture, on the real kernel. They are machine code, to need no compiler."""

import platform
import struct

_I386 = bytes.fromhex(
    "b8f3000000 31db cd80"  # set_thread_area(NULL)
    "b801000000 cd80"  # exit(0)
)
_ARM = struct.pack(
    "<11I",
    *(0xE3A00000, 0xE3A0780F, 0xE2877005, 0xEF000000),  # set_tls(0), which is call 0x0f0005
    *(0xE3A01000, 0xE3A02000, 0xE2477003, 0xEF000000),  # cacheflush(0, 0, 0), which is call 0x0f0002
    *(0xE3A00000, 0xE3A07001, 0xEF000000),  # exit(0)
)
# By machine: the ELF header's e_machine and e_flags, the code, and the calls that return.
PROGRAMS = {
    "x86_64": (3, 0, _I386, {"set_thread_area": 1}),
    "aarch64": (40, 0x05000000, _ARM, {"set_tls": 1, "cacheflush": 1}),
}


def elf(machine, flags, code):
    address, headers = 0x10000, 52 + 32
    size = headers + len(code)
    fields = (2, machine, 1, address + headers, 52, 0, flags, 52, 32, 1, 0, 0, 0)
    header = struct.pack("<16s2H5I6H", b"\x7fELF\1\1\1", *fields)
    return header + struct.pack("<8I", 1, 0, address, address, size, size, 5, 0x10000) + code


def test_each_call_is_counted_under_its_name_and_none_is_a_gap(observe, workspace):
    *program, calls = PROGRAMS[platform.machine()]
    (workspace / "program").write_bytes(elf(*program))
    (workspace / "program").chmod(0o755)
    run = observe(argv=["./program"])
    assert (run.gate, run.gaps) == ("pass", [])
    # The exec was the call of a 64-bit program, and it returned into a 32-bit one.
    counted = [count for event in run.events("syscall_counts") for count in event["calls"].items()]
    assert sorted(counted) == sorted([("execve", 1), *calls.items()])
