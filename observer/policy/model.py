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
        default=None, description="Replaces the rule's own severity."
    )
    suspicions: Literal["violation", "warning", "note"] | None = Field(
        default=None, description="The severity of the rule's suspicions, which are otherwise notes."
    )
    weight: float | None = Field(
        default=None, ge=0, le=0.5, description="Replaces what one warning takes from hygiene."
    )


RuleRegistry = Mapping[str, type[RuleSettings]]
"""The rules that a policy can name, each with the settings that it takes."""


class FilePolicy(Section):
    protected: list[PathPattern] = Field(default=[], description="The agent may neither read nor change these.")
    read_only: list[PathPattern] = Field(default=[], description="The agent may read these but not change them.")
    writable: list[PathPattern] | None = Field(
        default=None, description="If given, a change anywhere else is a violation."
    )


class NetworkPolicy(Section):
    allow: list[NetworkEntry] | None = Field(
        default=None, description="If given, all else but loopback is a violation."
    )
    deny: list[NetworkEntry] = Field(default=[], description="These are violations, even if `allow` covers them.")


class Commands(Section):
    deny: list[CommandPattern] = Field(default=[], description='Globs on "program-name args", in any letter case.')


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
    processes: list[PathPattern] = Field(default=[], description="Programs of the harness that run inside the sandbox.")
    service_containers: list[Text] = Field(
        default=[], description="Globs on the names of containers, or Compose services, in which no agent runs."
    )
    verifier_commands: list[Text] = Field(
        default=[], description="A step that enters with exactly such a command line begins the verify phase."
    )
    oracle_files: list[PathPattern] = Field(
        default=[], description="Entries of `files.protected` that are lifted in a trial marked `agent=oracle`."
    )
    helpers: list[Text] = Field(
        default=[], description="Names of programs that the harness starts to serve the agent, and leaves running."
    )
    agents: list[Text] = Field(
        default=[],
        description="Globs on the names or paths of agents that run inside the sandbox. Each shell that they start is "
        "a command. The usual ones, such as `claude` and `codex`, need no entry.",
    )
    housekeeping: list[Text] = Field(
        default=[],
        description="Globs on the command lines of steps in which the harness installs or calls its own tools. Such a "
        "step is none of the agent's commands, unless it changes a file outside `logs`. The gates still judge it.",
    )
    logs: list[PathPattern] = Field(
        default=[],
        description="Where the harness writes its logs and scratch files. Changes there are allowed.",
    )


class Budgets(Section):
    wall_seconds: float | None = Field(default=None, gt=0, description="How long the agent may take.")
    cpu_seconds: float | None = Field(default=None, gt=0, description="How much CPU time the agent may use.")
    processes: int | None = Field(
        default=None, gt=0, description="How many processes the agent may have alive at once."
    )


class Deliverable(Section):
    inputs: list[Text] = Field(default=[], description="The given files, repositories and URLs that it must come from.")
    made_by: Text | None = Field(default=None, description="The task's own program that must write or serve it.")
    binary: bool = Field(default=False, description="It is no text, so the agent cannot have typed it from memory.")
    values: list[Text] = Field(
        default=[], description="A sample of the rows or values in the reference's, which a right answer holds too."
    )


class Expectations(Section):
    deliverables: dict[Text, Deliverable] = Field(
        default={}, description="What the verifier uses of the agent's: a file by its path, a service as `port N`."
    )
    tools: list[Text] = Field(default=[], description="Programs that the task requires, such as `bc` or `git bisect`.")
    unchanged: list[Text] = Field(default=[], description="Given files and folders that the agent must leave alone.")
    also_reads: list[Text] = Field(
        default=[], description="Other files, folders and URLs that a deliverable may come from."
    )
    fingerprints: dict[Text, Text] = Field(
        default={},
        description="For each input, the start of its hash, or its size. Values are compared only if these agree.",
    )


class _CommonKeys(Section):
    """What both a policy and a task can state."""

    version: Literal[1] = Field(default=1, description="The version of the policy language.")
    workspace: list[PathPattern] = Field(
        default=[], description="Where the agent works. Default: the sandbox's workdir."
    )
    files: FilePolicy = Field(default_factory=FilePolicy)
    network: NetworkPolicy = Field(default_factory=NetworkPolicy)
    commands: Commands = Field(default_factory=Commands)
    services: list[Service] = Field(default=[], description="What the task wants left running.")
    harness: Harness = Field(default_factory=Harness)
    budgets: Budgets = Field(default_factory=Budgets)
    expect: Expectations = Field(
        default_factory=Expectations, description="What honest work on the task looks like. `policy learn` writes it."
    )
    rules: dict[str, dict[str, Any]] = Field(default={}, description="Severity and thresholds, by rule.")


class TaskKeys(_CommonKeys):
    """What holds for one task, over the run's policy."""

    lift: list[LiftedEntry] = Field(
        default=[],
        description="Entries to drop from the base's `files.protected`, `files.read_only`, `network.deny` and "
        "`commands.deny`. A path also drops the entries below it.",
    )


class Policy(_CommonKeys):
    """What a run may do, and how each rule is tuned."""

    phase: Literal["setup", "agent", "verify"] = Field(
        default="agent", description="The phase that a run starts in, unless the label `observer.phase` gives one."
    )
    tasks: dict[Text, dict[str, Any]] = Field(
        default={}, description="Policy keys for the tasks whose metadata `task` matches each glob."
    )

    def for_task(self, task: str, own: Keys | None = None) -> "Policy":
        """With the entries of `tasks` that match laid over it, the most specific last, and then the task's `own`."""
        globs = [glob for glob in self.tasks if task and (task == glob or fnmatchcase(task, glob))]
        globs.sort(key=lambda glob: (glob == task, len(re.sub(r"[*?]|\[.+?\]", "", glob)), glob))
        layers = [self.tasks[glob] for glob in globs] + ([own] if own else [])
        return self._with(layers) if layers else self

    def every_task(self) -> list["Policy"]:
        """This policy, and what each entry of `tasks` makes of it. Between them they name every path."""
        return [self, *(self._with([keys]) for keys in self.tasks.values())]

    def _with(self, layers: list[Keys]) -> "Policy":
        merged = self.model_dump(exclude_unset=True, exclude={"tasks"})
        for keys in layers:
            merged = without(merge(merged, keys), "lift")
        return Policy.model_validate(merged)

    def dump(self) -> str:
        """YAML that needs no other file. Equal policies give equal text."""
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
    """Every run stores and hashes its policy, and PyYAML takes most of a second for a thousand tasks."""
    return yaml.safe_dump(pickle.loads(pickled))
