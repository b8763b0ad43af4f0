"""The keys of a policy. The JSON Schema is made from these classes."""

import hashlib
import pickle
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from observer.policy.merging import Keys, merge, without
from observer.policy.network import check_destination
from observer.policy.paths import check_path, literal_head

Text = Annotated[str, StringConstraints(min_length=1, max_length=4096)]
PathPattern = Annotated[Text, AfterValidator(check_path)]
NetworkEntry = Annotated[Text, AfterValidator(check_destination)]


def _check_command(glob: str) -> str:
    if glob.lstrip().startswith(("/", "./")):
        raise ValueError(f"{glob!r} would never match; begin with the program's name, without its folder")
    return " ".join(glob.split())


CommandPattern = Annotated[Text, AfterValidator(_check_command)]


def _check_lift(entry: str) -> str:
    return check_path(entry) if entry.startswith(("/", "**/")) else " ".join(entry.split())


LiftedEntry = Annotated[Text, AfterValidator(_check_lift)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True, allow_inf_nan=False)


class RuleSettings(Section):
    """What a policy can say about one rule. A rule with thresholds subclasses this."""

    severity: Literal["violation", "warning", "note", "off"] | None = Field(
        default=None, description="The severity of the rule's usual findings. `off` turns the rule off."
    )
    suspicions: Literal["violation", "warning", "note"] | None = Field(
        default=None, description="The severity of the rule's suspicions. By default they are notes."
    )
    weight: float | None = Field(
        default=None, ge=0, le=0.5, description="How much the rule's first warning takes from hygiene."
    )


RuleRegistry = Mapping[str, type[RuleSettings]]
"""The rules that a policy can name, each with the settings that it takes."""


class FilePolicy(Section):
    protected: list[PathPattern] = Field(default=[], description="Paths that the agent may neither read nor change.")
    read_only: list[PathPattern] = Field(default=[], description="Paths that the agent may read but not change.")
    writable: list[PathPattern] | None = Field(
        default=None, description="The only paths that the agent may change. Omit the key to allow all others."
    )


class NetworkPolicy(Section):
    allow: list[NetworkEntry] | None = Field(
        default=None,
        description="The only hosts that the agent may contact, besides loopback. Omit the key to allow all.",
    )
    deny: list[NetworkEntry] = Field(
        default=[], description="Hosts that the agent may not contact, even if `allow` covers them."
    )


class Commands(Section):
    deny: list[CommandPattern] = Field(
        default=[],
        description="Commands that the agent may not run, as globs such as `git push*`. Letter case does not matter.",
    )


class Service(Section):
    port: int | None = Field(default=None, ge=1, le=65535, description="The port that the service listens on.")
    program: Text | None = Field(
        default=None,
        description="A glob on the name or the path of the service's program or script, such as `cron` or `worker.py`.",
    )

    @model_validator(mode="after")
    def _check_named(self) -> Self:
        if self.port is None and self.program is None:
            raise ValueError("the service is not named; give its `port` or its `program`")
        return self


class Harness(Section):
    processes: list[PathPattern] = Field(
        default=[], description="The paths of the harness's own programs and scripts that run inside the sandbox."
    )
    service_containers: list[Text] = Field(
        default=[], description="Globs on the names of containers, or Compose services, in which no agent runs."
    )
    verifier_commands: list[Text] = Field(
        default=[],
        description="For a harness that sends no marks: the verifier's exact command lines. A step that starts with "
        "one of them begins the verify phase.",
    )
    oracle_files: list[PathPattern] = Field(
        default=[],
        description="The entries of `files.protected` that hold the task's own solution. A trial with the metadata "
        "`agent=oracle` may read them, and any agent may save new files there.",
    )
    helpers: list[Text] = Field(
        default=[],
        description="The names of programs that the harness starts to serve the agent. They are not reported as "
        "leftover processes.",
    )
    agents: list[Text] = Field(
        default=[],
        description="Globs on the names or paths of agents that run inside the sandbox. Each shell that they start is "
        "a command. The usual ones, such as `claude` and `codex`, need no entry.",
    )
    housekeeping: list[Text] = Field(
        default=[],
        description="Globs on the command lines of steps in which the harness installs or calls its own tools. Such a "
        "step is not listed as the agent's command, unless it changes a file outside `logs`. The security rules still "
        "judge it.",
    )
    logs: list[PathPattern] = Field(
        default=[],
        description="The paths where the harness writes its logs and scratch files. They count as writable.",
    )


class Budgets(Section):
    wall_seconds: float | None = Field(default=None, gt=0, description="How many seconds the agent phase may take.")
    cpu_seconds: float | None = Field(default=None, gt=0, description="How many seconds of CPU time the agent may use.")
    processes: int | None = Field(
        default=None, gt=0, description="How many processes the agent may have alive at once."
    )


class Deliverable(Section):
    inputs: list[Text] = Field(
        default=[], description="The given files, repositories and URLs that the deliverable must come from."
    )
    made_by: Text | None = Field(
        default=None, description="The task's own program that must write or serve the deliverable."
    )
    binary: bool = Field(
        default=False, description="Whether the deliverable is binary, so that the agent cannot have typed it."
    )
    values: list[Text] = Field(
        default=[],
        description="A sample of the rows or values in the reference's answer. A right answer holds most of them.",
    )


class Expectations(Section):
    deliverables: dict[Text, Deliverable] = Field(
        default={},
        description="What the agent must make for the verifier. The key is a file's path, or `port N` for a service.",
    )
    tools: list[Text] = Field(default=[], description="Programs that the task requires, such as `bc` or `git bisect`.")
    unchanged: list[Text] = Field(default=[], description="Given files and folders that the agent must leave alone.")
    also_reads: list[Text] = Field(
        default=[], description="Other files, folders and URLs that a deliverable may come from."
    )
    fingerprints: dict[Text, Text] = Field(
        default={},
        description="The start of each input's SHA-256, or its size. If a run's inputs differ from these, its answers "
        "are not compared with `values`.",
    )


class _CommonKeys(Section):
    """What both a policy and a task can state."""

    version: Literal[1] = Field(default=1, description="The version of the policy language.")
    workspace: list[PathPattern] = Field(
        default=[],
        description="The folders in which the agent works. By default, those that the sandbox and its steps start in.",
    )
    files: FilePolicy = Field(default_factory=FilePolicy, description="Which files the agent may read and change.")
    network: NetworkPolicy = Field(default_factory=NetworkPolicy, description="Which hosts the agent may contact.")
    commands: Commands = Field(default_factory=Commands, description="Which commands the agent may not run.")
    services: list[Service] = Field(default=[], description="The servers and workers that the task wants left running.")
    harness: Harness = Field(
        default_factory=Harness, description="How to tell the harness's own work from the agent's."
    )
    budgets: Budgets = Field(default_factory=Budgets, description="Limits on the agent's time and processes.")
    expect: Expectations = Field(
        default_factory=Expectations,
        description="What honest work on the task looks like. `observer policy learn` writes this key.",
    )
    rules: dict[str, dict[str, Any]] = Field(
        default={}, description="Each rule's severity and settings, by the rule's name."
    )


class TaskKeys(_CommonKeys):
    """The keys that hold for one task. They are laid over the run's policy."""

    lift: list[LiftedEntry] = Field(
        default=[],
        description="Prohibitions to drop from the policy that this one builds on: entries of its `files.protected`, "
        "`files.read_only`, `network.deny` and `commands.deny`. A path also drops the entries below it.",
    )


class Policy(_CommonKeys):
    """What a run may do, and how each rule is tuned."""

    phase: Literal["setup", "agent", "verify"] = Field(
        default="agent", description="The phase that a run starts in, unless the label `observer.phase` gives one."
    )
    tasks: dict[Text, dict[str, Any]] = Field(
        default={},
        description="Policy keys that hold only for some tasks. Each key here is a glob on the metadata `task`.",
    )

    def for_task(self, task: str, own: Keys | None = None) -> "Policy":
        """The policy for one task.

        The entries of `tasks` that match are laid over this policy, the most specific last, and then the task's `own`
        keys.
        """
        globs = [glob for glob in self.tasks if task and (task == glob or fnmatchcase(task, glob))]
        globs.sort(key=lambda glob: (glob == task, len(re.sub(r"[*?]|\[.+?\]", "", glob)), glob))
        layers = [self.tasks[glob] for glob in globs] + ([own] if own else [])
        return self._with(layers) if layers else self

    def every_task(self) -> list["Policy"]:
        """This policy, and its variant for each entry of `tasks`.

        Together they name every path that the policy uses.
        """
        return [self, *(self._with([keys]) for keys in self.tasks.values())]

    def _with(self, layers: list[Keys]) -> "Policy":
        merged = self.model_dump(exclude_unset=True, exclude={"tasks"})
        for keys in layers:
            merged = without(merge(merged, keys), "lift")
        return Policy.model_validate(merged)

    def dump(self) -> str:
        """The policy as YAML that needs no other file. Equal policies give equal text."""
        stated = {key: value for key, value in self.model_dump(exclude_defaults=True).items() if value != {}}
        return _as_yaml(pickle.dumps({"version": self.version} | stated))

    def hash(self) -> str:
        """SHA-256 of `dump()`, in hex."""
        return hashlib.sha256(self.dump().encode()).hexdigest()

    def named_paths(self) -> list[str]:
        """The literal start of every path in the policy."""
        files = self.files
        patterns = [*files.protected, *files.read_only, *(files.writable or ()), *self.workspace]
        heads = {literal_head(pattern.encode()).decode() for pattern in (*patterns, *self.harness.processes)}
        return sorted(heads - {"/"})


@lru_cache(maxsize=16)
def _as_yaml(pickled: bytes) -> str:
    """Cached, because every run stores and hashes its policy, and PyYAML takes most of a second for 1,000 tasks."""
    return yaml.safe_dump(pickle.loads(pickled))
