"""System call numbers and names, for this machine's own ABI and for its 32-bit one."""

import importlib
import platform

MAX_SYSCALLS = 512

# Native and 32-bit tables of the `system-calls` package, by machine.
ARCHITECTURES = {"x86_64": ("x86_64", "i386"), "aarch64": ("arm64", "arm")}

# From EXTRA_CALLS_BASE + 1, the probes number each operation of i386's socketcall(), or each of ARM's private calls.
EXTRA_CALLS_BASE = 490
ARM_NR_BASE = 0x0F0000
_SOCKETCALLS = (
    "socket bind connect listen accept getsockname getpeername socketpair send recv sendto recvfrom shutdown "
    "setsockopt getsockopt sendmsg recvmsg accept4 recvmmsg sendmmsg"
)


def _names(table: str) -> dict[int, str]:
    numbers = getattr(importlib.import_module(f"system_calls.tables.{table}"), f"syscalls_{table}")
    names = {number: name for name, number in numbers.items() if number < MAX_SYSCALLS}
    if table == "i386":
        names.update(enumerate(_SOCKETCALLS.split(), EXTRA_CALLS_BASE + 1))
    if table == "arm":
        private = {name: number - ARM_NR_BASE for name, number in numbers.items() if number > ARM_NR_BASE}
        names.update({EXTRA_CALLS_BASE + number: name for name, number in private.items()})
    return names


# By call id: the native number, or MAX_SYSCALLS plus the 32-bit one.
NAMES = {
    abi * MAX_SYSCALLS + number: name
    for abi, table in enumerate(ARCHITECTURES.get(platform.machine(), ()))
    for number, name in _names(table).items()
}


def native_name(number: int) -> str:
    return NAMES.get(number) or f"syscall_{number % MAX_SYSCALLS}"
