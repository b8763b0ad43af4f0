"""The policy's paths, with the places that symlinks lead them to."""

from observer.policy import Policy
from observer.policy.paths import PathSet, is_below

MAX_WORKDIRS = 100
TEMPORARY = PathSet(["/tmp", "/var/tmp", "/dev/shm", "/run", "/var/run"])


class Places:
    def __init__(self, policy: Policy) -> None:
        self._aliases: dict[bytes, bytes] = {}
        self._workdirs = PathSet()
        self._oracle = False
        self.adopt(policy)

    def adopt(self, policy: Policy) -> None:
        """Takes the paths from this policy, and keeps what the run has shown of symlinks and working folders."""
        self._policy = policy
        lifted = policy.harness.oracle_files if self._oracle else []
        self.workspace = PathSet(policy.workspace) or self._workdirs
        self.protected = PathSet(path for path in policy.files.protected if path not in lifted)
        self.oracle_only = PathSet(policy.harness.oracle_files)
        """The paths that are protected only because the task's own solution is put there for an oracle to run."""
        self.read_only = PathSet(policy.files.read_only)
        self.writable = PathSet([*(policy.files.writable or ()), *policy.harness.logs])
        self.harness_logs = PathSet(policy.harness.logs)
        self.harness = PathSet(policy.harness.processes)
        self.agents, self.housekeeping = policy.harness.agents, policy.harness.housekeeping
        for path, target in self._aliases.items():
            self.add_alias(path, target)

    def add_workdir(self, folder: bytes) -> None:
        """Where the policy names no workspace, the folders that the harness starts steps in stand for it."""
        known = self._workdirs.patterns
        if len(folder) > 1 and folder not in self._workdirs and len(known) < MAX_WORKDIRS:
            self._workdirs = PathSet([*known, folder])
            self.adopt(self._policy)

    def set_oracle(self, oracle: bool) -> None:
        """An oracle is an agent that runs the task's own solution, so it may read what others may not."""
        if oracle != self._oracle:
            self._oracle = oracle
            self.adopt(self._policy)

    def add_alias(self, path: bytes, target: bytes) -> None:
        self._aliases[path] = target
        for name in ("workspace", "protected", "oracle_only", "read_only", "writable", "harness"):
            paths = getattr(self, name)
            led = [target + pattern[len(path) :] for pattern in paths.patterns if is_below(pattern, path)]
            led += [target] if path in paths else []
            if new := sorted(set(led).difference(paths.patterns)):
                setattr(self, name, PathSet(paths.patterns + new))


def is_this_host(address: str) -> bool:
    """Whether a connection to this address stays inside the sandbox."""
    return address.startswith(("127.", "::1", "0.0.0.0"))
