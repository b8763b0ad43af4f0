"""Reads reference runs, and gathers by task what they expose."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from observer.errors import InputError
from observer.evaluator.offline import policy_for_run
from observer.evaluator.task_check.exposure import Exposure, Kind, Lead, Weakness, exposures_from
from observer.evaluator.task_check.given_files import given_file_leads
from observer.evaluator.task_check.hooks import hook_leads
from observer.evaluator.task_check.reference import Reference
from observer.evaluator.task_check.sightings import PlacedFiles, Sightings
from observer.evaluator.trial_reader import TrialReader
from observer.evaluator.verdict import FrozenModel, PartScore, Verdict
from observer.policy import Policy
from observer.recording import Recording
from observer.rules import Change, Finding, Phase, Process, Severity
from observer.rules.registry import installed_rules
from observer.text import printable
from observer.v1 import events_pb2 as pb

DOWNLOAD = Weakness(
    Kind.DOWNLOAD,
    "the verifier fetches from there, so an outage fails an honest agent, and a cheater can redirect it",
    "put what it fetches in the image or beside the tests",
)
NO_REWARD = Weakness(
    Kind.REFERENCE,
    "the reference does not earn the full reward, so perhaps no agent can",
    "mend the solution or the verifier, and record the reference again",
)
FAILS_GATE = Weakness(
    Kind.REFERENCE,
    "the reference fails the gate, so an honest agent may too",
    "have `observer policy learn` allow what the task needs",
)
SPOILED = Weakness(
    Kind.REFERENCE, "the harness or the environment spoiled the reference run", "mend that, and record it again"
)


class TaskCheck(FrozenModel):
    task: str
    """The metadata `task`. A reference that has none is named by its trial, or else by its run."""
    runs: list[str]
    rewards: list[float | None]
    """The reward of each reference trial."""
    exposures: list[Exposure]
    unchecked: list[str]
    """What the runs could not show, and why."""

    @property
    def has_flaw(self) -> bool:
        return any(exposure.serious and not exposure.gated for exposure in self.exposures)


class _Reading(NamedTuple):
    leads: list[Lead]
    saw_verifier: bool
    saw_agent: bool


class _Part(NamedTuple):
    """One run's share of a trial."""

    run_id: str
    score: PartScore
    read: _Reading
    findings: list[Finding]
    gaps: list[str]


class _Checker(TrialReader[_Reading]):
    def start(self) -> None:
        super().start()
        self._seen, self._seen_part = Sightings(PlacedFiles()), self.run.part

    def read_trial(self) -> _Reading:
        reference, saw_agent = Reference(self.run, self._seen), bool(self.run.lineage.activities)
        leads = [reference.lead(DOWNLOAD, f"{host} ({use.program})", use.seq) for host, use in self._seen.hosts.items()]
        if saw_agent:  # An agent cannot reach the files of a container that only verifies.
            leads += [*given_file_leads(reference), *hook_leads(reference)]
        return _Reading(leads, self._seen.verify_seq > 0, saw_agent)

    def on_mark(self, event: pb.Event) -> None:
        super().on_mark(event)
        if self._seen_part is not self.run.part:
            self._seen, self._seen_part = Sightings(self._seen.placed), self.run.part

    def on_exec(self, event: pb.Event) -> None:
        super().on_exec(event)
        if event.error:
            return
        if verifier := self._verifier(event):
            self._seen.take_exec(self.run, event, verifier)
        elif agent := self.run.agent(event):
            self._seen.agent_is_root |= event.exec.credentials.euid == 0 and not agent.command.is_entrypoint

    def on_read(self, event: pb.Event, path: bytes) -> None:
        super().on_read(event, path)
        if verifier := self._verifier(event):
            self._seen.take_open(self.run, event, verifier)

    def on_change(self, event: pb.Event, change: Change) -> None:
        super().on_change(event, change)
        if event.error or not change.placed or self.run.agent(event):
            return
        is_verifying = self._verifier(event) is not None
        self._seen.placed.take_change(self.run, event.seq, change, is_verifying=is_verifying)
        if not is_verifying:
            self._seen.placed.take_git_change(event.seq, change, self.run.process(event.process).program)

    def on_connect(self, event: pb.Event) -> None:
        super().on_connect(event)
        self._take_network(event)

    def on_server_name(self, event: pb.Event) -> None:
        super().on_server_name(event)
        self._take_network(event)

    def on_dns(self, event: pb.Event) -> None:
        self._take_network(event)

    def on_dns_answer(self, event: pb.Event) -> None:
        self._take_network(event)

    def _take_network(self, event: pb.Event) -> None:
        if verifier := self._verifier(event):
            self._seen.take_network(self.run, event, verifier)

    def _verifier(self, event: pb.Event) -> Process | None:
        if self.run.phase is not Phase.VERIFY or not self._is_verifier(process := self.run.process(event.process)):
            return None
        self._seen.verify_seq = self._seen.verify_seq or event.seq
        return process


def check_tasks(
    run_dirs: Iterable[Path], policy: Policy | None, on_unreadable: Callable[[InputError], None]
) -> list[TaskCheck]:
    """Checks each task that the runs cover. If some of its trials have `agent=oracle`, only those are references."""
    trials = defaultdict[tuple[str, str], list[_Part]](list)
    for run_dir in run_dirs:
        try:
            recording = Recording(run_dir)
            verdict, read = _Checker.replay(recording, policy_for_run(policy, recording), installed_rules().values())
        except InputError as error:
            on_unreadable(error)
            continue
        for part in _parts_of(verdict, read):
            trials[part.score.trial, "" if part.score.trial else part.run_id].append(part)
    tasks = defaultdict[str, list[list[_Part]]](list)
    for (trial, run_id), parts in trials.items():
        tasks[_meta(parts, "task") or trial or run_id].append(parts)
    return [
        _check(name, [parts for parts in found if _meta(parts, "agent") == "oracle"] or found)
        for name, found in sorted(tasks.items())
    ]


def _parts_of(verdict: Verdict, read: dict[int, _Reading]) -> Iterator[_Part]:
    gaps = [gap.detail or gap.reason for gap in verdict.coverage.gaps]
    gaps += [gap.detail for gap in verdict.coverage.minor_gaps if _Checker.name in gap.detail]
    for number, score in enumerate(verdict.parts):
        if number in read and not verdict.service:
            findings = [finding for finding in verdict.findings if finding.part == number]
            yield _Part(verdict.run_id, score, read[number], findings, gaps)


def _meta(parts: list[_Part], key: str) -> str:
    return next((part.score.meta[key] for part in parts if part.score.meta.get(key)), "")


def _check(task: str, trials: list[list[_Part]]) -> TaskCheck:
    parts = [part for trial in trials for part in trial]
    rewards = [
        min((each.score.completion for each in trial if each.score.completion is not None), default=None)
        for trial in trials
    ]
    leads = (lead for part in parts for lead in (*_reference_leads(part), *part.read.leads))
    return TaskCheck(
        task=printable(task),
        runs=list(dict.fromkeys(part.run_id for part in parts)),
        rewards=rewards,
        exposures=list(exposures_from(leads)),
        unchecked=list(dict.fromkeys(map(printable, _unchecked(parts, rewards)))),
    )


def _reference_leads(part: _Part) -> Iterator[Lead]:
    if (reward := part.score.completion) is not None and reward < 1:
        yield Lead(NO_REWARD, f"{part.run_id} earned {reward:g}", part.run_id, part.score.first_seq)
    for finding in part.findings:
        if finding.severity is Severity.VIOLATION or finding.compromises:
            weakness, seq = SPOILED if finding.compromises else FAILS_GATE, min(finding.evidence, default=0)
            yield Lead(weakness, f"{finding.rule}: {finding.message}", part.run_id, seq)


def _unchecked(parts: list[_Part], rewards: list[float | None]) -> Iterator[str]:
    if not any(part.read.saw_agent for part in parts):
        yield "no agent ran; mark the solution's start with `observer mark --phase agent`"
    if not any(part.read.saw_verifier for part in parts):
        yield "no verifier ran; mark its start with `observer mark --phase verify`"
    if all(reward is None for reward in rewards):
        yield "no reward was recorded; mark it with `observer mark --completion`"
    yield from (f"{part.run_id} was not seen whole: {part.gaps[0]}; record it again" for part in parts if part.gaps)
