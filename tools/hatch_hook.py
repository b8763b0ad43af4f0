"""Puts the compiled probes and C library into a wheel, unless it is to be pure.

A wheel is pure where the probes cannot run, and wherever OBSERVER_WHEEL=pure is set.
"""

import os
import platform
import subprocess
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        wanted = os.environ.get("OBSERVER_WHEEL", "")
        if wanted not in ("", "pure"):
            sys.exit(f"sandbox-observer: OBSERVER_WHEEL={wanted} means nothing; set it to `pure`, or unset it")
        if wanted or platform.system() != "Linux" or platform.machine() not in ("x86_64", "aarch64"):
            return
        if status := subprocess.run([sys.executable, "tools/compile.py"], cwd=self.root, check=False).returncode:
            sys.exit(status)
        # The library is loaded by ctypes, so one wheel serves every Python on its platform.
        system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{system}")
        build_data["artifacts"] += ["/observer/capture/*.bpf.o", "/observer/capture/libobserver.so"]
