"""The keys of a policy. The JSON Schema is made from these classes."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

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


class Budgets(Section):
    wall_seconds: float | None = Field(default=None, gt=0, description="How long the agent may take.")
    cpu_seconds: float | None = Field(default=None, gt=0, description="How much CPU time the agent may use.")
    processes: int | None = Field(
        default=None, gt=0, description="How many processes the agent may have alive at once."
    )


class Policy(Section):
    """What a run may do, and how each rule is tuned."""

    version: Literal[1] = Field(default=1, description="The version of the policy language.")
    workspace: list[PathPattern] = Field(
        default=[], description="Where the agent works. Default: the sandbox's workdir."
    )
    phase: Literal["setup", "agent", "verify"] = Field(
        default="agent", description="The phase that a run starts in, unless the label `observer.phase` gives one."
    )
    files: FilePolicy = Field(default_factory=FilePolicy)
    network: NetworkPolicy = Field(default_factory=NetworkPolicy)
    commands: Commands = Field(default_factory=Commands)
    services: list[Service] = Field(default=[], description="What the task wants left running.")
    harness: Harness = Field(default_factory=Harness)
    budgets: Budgets = Field(default_factory=Budgets)
    rules: dict[str, dict[str, Any]] = Field(default={}, description="Severity and thresholds, by rule.")

    def dump(self) -> str:
        """YAML that needs no other file. Equal policies give equal text."""
        stated = self.model_dump(exclude_defaults=True)
        return yaml.safe_dump({"version": self.version} | {key: value for key, value in stated.items() if value != {}})

    def hash(self) -> str:
        """SHA-256 of `dump()`, in hex."""
        return hashlib.sha256(self.dump().encode()).hexdigest()

    def named_paths(self) -> list[str]:
        """The literal start of every path in the policy."""
        files = self.files
        patterns = [*files.protected, *files.read_only, *(files.writable or ()), *self.workspace]
        heads = {literal_head(pattern.encode()).decode() for pattern in (*patterns, *self.harness.processes)}
        return sorted(heads - {"/"})
