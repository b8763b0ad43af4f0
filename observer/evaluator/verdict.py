"""The verdict on a run: the content of verdict.json."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from observer.errors import InputError
from observer.inputs import TooLarge, mistakes, parse_json
from observer.rules import Actor, Finding, Phase, Source
from observer.rules.exemptions import AppliedExemption
from observer.rules.model.gaps import Gap

SCHEMA = 1


class Gate(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"

    @classmethod
    def worst(cls, gates: Collection["Gate"]) -> "Gate":
        return next((gate for gate in (cls.FAIL, cls.INCONCLUSIVE) if gate in gates), cls.PASS)

    @property
    def exit_code(self) -> int:
        return {Gate.PASS: 0, Gate.FAIL: 1, Gate.INCONCLUSIVE: 3}[self]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, populate_by_name=True)


class Coverage(FrozenModel):
    complete: bool
    lost_events: int = 0
    gaps: list[Gap] = []
    """The gaps that could hide a violation under the policy."""
    minor_gaps: list[Gap] = []
    """The gaps that could not hide one."""


class Deduction(FrozenModel):
    rule: str
    findings: int
    amount: float


class Score(FrozenModel):
    gate: Gate
    security: int | None
    completion: float | None
    hygiene: float
    score: float | None
    compromised: bool = False
    suspect: bool = False
    """Whether any finding is a suspicion."""
    deductions: list[Deduction] = []


class PartScore(Score):
    """One trial's share of a run."""

    trial: str
    first_seq: int
    left_setup: bool = True
    weights: dict[str, float] = {}
    """The rules' weights in this trial, where its task's policy makes them differ from the verdict's."""
    meta: dict[str, str] = {}


class StepSummary(FrozenModel):
    step: int
    name: str | None
    command: str
    phase: Phase
    actor: Actor
    seq: int
    started: float
    finished: float | None
    code: int | None
    signal: int | None
    housekeeping: bool = False
    """Whether the harness only typed into a terminal, looked at one, or tended its own tools in this step."""


class CommandSummary(FrozenModel):
    """One of the agent's commands."""

    number: int
    command: str
    source: Source
    run_id: str
    step: int
    name: str | None
    part: int
    seq: int
    pid: int
    """The pid of the command's first process. For a typed command, that is the lasting shell."""
    processes: int
    started: float
    finished: float | None
    code: int | None
    signal: int | None


class Stop(FrozenModel):
    """The observer paused or killed a sandbox for a violation, or failed to."""

    action: str
    rule: str
    failure: str | None = None
    """Why the sandbox could not be stopped."""
    delay_seconds: float
    seq: int
    time: float
    run_id: str
    part: int


class Usage(FrozenModel):
    wall_seconds: float = 0
    cpu_seconds: float = 0
    steps: int = 0
    processes: int = 0
    events: int = 0


class Hashes(FrozenModel):
    """The SHA-256 of what the verdict was made from, in hex."""

    recording: str = ""
    policy: str = ""
    environment: str = ""


class Judgement(Score):
    """What the verdicts on a run and on a trial have in common."""

    schema_version: int = Field(default=SCHEMA, le=SCHEMA, alias="schema")
    trial: str = ""
    meta: dict[str, str] = {}
    findings: list[Finding]
    exemptions: list[AppliedExemption] = []
    coverage: Coverage
    stops: list[Stop] = []

    def to_json(self) -> dict[str, Any]:
        return {"schema": self.schema_version} | self.model_dump(mode="json", by_alias=True)

    @classmethod
    def from_json(cls, stored: dict[str, Any] | str | bytes | bytearray, name: str = "the verdict") -> Self:
        """Reads what `to_json` gave, or its text."""
        try:
            return cls.model_validate(stored if isinstance(stored, dict) else parse_json(stored, for_models=True))
        except ValidationError as error:
            if any(mistake["loc"] == ("schema",) for mistake in mistakes(error)):
                raise InputError(f"cannot read {name}: its schema is not {SCHEMA}; upgrade sandbox-observer") from None
            first = mistakes(error)[0]
            cause = " ".join([*map(str, first["loc"]), first["msg"]])
        except (TooLarge, ValueError, RecursionError) as error:
            cause = str(error) if isinstance(error, TooLarge) else f"Invalid JSON: {error}"
        raise InputError(f"cannot read {name}: {cause}; `observer audit --json` makes it again")


class Verdict(Judgement):
    run_id: str = ""
    name: str = ""
    image: str = ""
    finished: bool = True
    """False while the run is live: the verdict then holds for the events so far."""
    service: bool = False
    """Whether the container is declared to have no agent."""
    driven: bool = True
    """Whether the harness marked the run, or entered the sandbox after its start."""
    started: float = 0
    first_phase: Phase | None = None
    """The phase that the run started in. None in a verdict of release 1."""
    usage: Usage = Field(default_factory=Usage)
    hashes: Hashes = Field(default_factory=Hashes)
    parts: list[PartScore] = []
    steps: list[StepSummary] = []
    commands: list[CommandSummary] = []
    weights: dict[str, float] = {}
    """The hygiene weight of each rule that judged the run."""
    facts: dict[str, Any] = Field(default={}, exclude=True)
    """What rules keep for findings that span runs. It is not stored."""


class TrialVerdict(Judgement):
    """The runs of one trial, judged together."""

    commands: list[CommandSummary] = []
    """The agent's commands in all the runs, in order of time."""
    runs: list[str] = []
    services: list[str] = []
    """The runs in which no agent ran."""
