"""An OCI runtime that edits a container's configuration and then runs a real one, as NVIDIA's does.

editing_runtime.py REAL_RUNTIME ARGUMENT...

The container asks in its environment: OCI_HOOKS gives hooks as JSON, and OCI_USER_NAMESPACE a namespace to join.
With OCI_EXEC_FIRST, a program enters the container before its first process is started.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def edit(path):
    config = json.loads(path.read_text())
    asked = dict(setting.split("=", 1) for setting in config["process"]["env"])
    config.setdefault("hooks", {}).update(json.loads(asked.get("OCI_HOOKS", "{}")))
    if namespace := asked.get("OCI_USER_NAMESPACE"):
        config["linux"]["namespaces"].append({"type": "user", "path": namespace})
        config["linux"]["uidMappings"] = config["linux"]["gidMappings"] = [
            {"containerID": 0, "hostID": 0, "size": 2**32 - 1}
        ]
    path.write_text(json.dumps(config))
    return asked


if __name__ == "__main__":
    command = sys.argv[1:]
    asked = edit(Path(command[command.index("--bundle") + 1], "config.json")) if "create" in command else {}
    if program := asked.get("OCI_EXEC_FIRST"):
        subprocess.run(command, check=True)
        command = [*command[: command.index("create")], "exec", command[-1], program]
    os.execvp(command[0], command)
