"""Puts the compiled probes and C library into every wheel."""

import subprocess
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if status := subprocess.run([sys.executable, "tools/compile.py"], cwd=self.root, check=False).returncode:
            sys.exit(status)
        # The library is loaded by ctypes, so one wheel serves every Python on its platform.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"] += ["/observer/capture/*.bpf.o", "/observer/capture/*.so"]
