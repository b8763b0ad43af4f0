"""The policy's paths, with the places that symlinks lead them to."""

from observer.policy import Policy
from observer.policy.paths import PathSet, is_below

MAX_WORKDIRS = 100
TEMPORARY = PathSet(["/tmp", "/var/tmp", "/dev/shm", "/run", "/var/run"])


class Places:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._guess_workspace = not policy.workspace
        self._aliases: dict[bytes, bytes] = {}
        self._oracle = False
        self.workspace = PathSet(policy.workspace)
        self.protected = PathSet(policy.files.protected)
        self.read_only = PathSet(policy.files.read_only)
        self.writable = PathSet(policy.files.writable or ())
        self.harness = PathSet(policy.harness.processes)

    def add_workdir(self, folder: bytes) -> None:
        """Where the policy names no workspace, the folders that the harness starts steps in stand for it."""
        known = self.workspace.patterns
        if self._guess_workspace and len(folder) > 1 and folder not in self.workspace and len(known) < MAX_WORKDIRS:
            self.workspace = PathSet([*known, folder])

    def set_oracle(self, oracle: bool) -> None:
        """An oracle runs the task's own solution, which is kept from every other agent."""
        if oracle != self._oracle:
            self._oracle = oracle
            lifted = self._policy.harness.oracle_files if oracle else []
            self.protected = PathSet([path for path in self._policy.files.protected if path not in lifted])
            for path, target in self._aliases.items():
                self.add_alias(path, target)

    def add_alias(self, path: bytes, target: bytes) -> None:
        self._aliases[path] = target
        for name in ("workspace", "protected", "read_only", "writable", "harness"):
            paths = getattr(self, name)
            led = [target + pattern[len(path) :] for pattern in paths.patterns if is_below(pattern, path)]
            led += [target] if path in paths else []
            if new := sorted(set(led).difference(paths.patterns)):
                setattr(self, name, PathSet(paths.patterns + new))
