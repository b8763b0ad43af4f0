"""The blocking client. `aio.py` mirrors it."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from observer.client import calls, results
from observer.client.calls import Phase, Wait, explained
from observer.client.results import RunInfo, Severity, Update, Verdict
from observer.client.transport import Address, Tls
from observer.v1.service_pb2_grpc import ObserverServiceStub


class Client:
    """Talks to a daemon or an evaluator service. Threads may share it. Every failure is an `ObserverError`.

    `address` is a socket's path or HOST:PORT: by default OBSERVER_SOCKET, or else the daemon's usual socket. `timeout`
    limits each call, in seconds, but not a subscription. A `sandbox` is a container's name or id, or a run id.
    """

    def __init__(
        self,
        address: str | Path | None = None,
        *,
        tls: Tls | None = None,
        timeout: float | None = calls.TIMEOUT_SECONDS,
    ) -> None:
        self._address = Address(address, tls)
        self._timeout = timeout
        self._channel = self._address.channel()
        self._stub = ObserverServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def mark(
        self,
        sandbox: str,
        *,
        phase: Phase | None = None,
        completion: float | None = None,
        meta: Mapping[str, object] | None = None,
        trial: str | None = None,
        step: str | None = None,
        policy: str | Mapping[str, object] | None = None,
    ) -> str:
        """Adds a mark after all that the sandbox has done so far, and returns the run's id.

        `policy` is the task's own policy: its keys, or their YAML text. A mark that times out may still be applied.
        """
        request = calls.mark_request(sandbox, phase, completion, meta, trial, step, policy)
        with explained(self._address, is_mark=True):
            return self._stub.AddMark(request, timeout=self._timeout).run_id

    def verdict(self, sandbox: str, *, wait: Wait = "barrier") -> Verdict:
        """Returns a run's verdict.

        For a live run it covers all before this call. `wait="end"` waits for the run's end.
        """
        with explained(self._address):
            response = self._stub.GetVerdict(calls.verdict_request(sandbox, wait), timeout=self._timeout)
        return results.verdict_from(response.verdict, [response.run_id])

    def trial_verdict(self, trial: str, *, wait: Wait = "barrier") -> Verdict:
        """Judges the runs of a trial together."""
        with explained(self._address):
            response = self._stub.GetTrialVerdict(calls.trial_request(trial, wait), timeout=self._timeout)
        return results.verdict_from(response.verdict, response.run_ids)

    def runs(self, *, trial: str | None = None, live_only: bool = False) -> list[RunInfo]:
        """The runs that the server knows, the newest first."""
        request = calls.list_request(trial, live_only)
        runs: list[RunInfo] = []
        while True:
            with explained(self._address):
                response = self._stub.ListRuns(request, timeout=self._timeout)
            runs += map(results.run_from, response.runs)
            if not response.next_page_token:
                return runs
            request.page_token = response.next_page_token

    @contextlib.contextmanager
    def subscribe(
        self,
        sandbox: str | None = None,
        *,
        trial: str | None = None,
        kinds: Iterable[str] | None = None,
        severity: Severity | None = None,
        resume: Mapping[str, int] | None = None,
        include_ended: bool = False,
        skip_past: bool = False,
    ) -> Iterator[Iterator[Update]]:
        """Follows one sandbox, one trial, or every live and future run. Once the block begins, no run can be missed.

        `kinds` picks the kinds of events, and `[]` picks none. `severity` is the lowest severity of the findings to
        send. Runs are sent from their first event, unless `resume` maps their id to another event, or `skip_past` asks
        only for what is new.
        """
        request = calls.subscribe_request(sandbox, trial, kinds, severity, resume, include_ended, skip_past)
        call = self._stub.Subscribe(request)

        def updates() -> Iterator[Update]:
            with explained(self._address):
                yield from map(results.update_from, call)

        try:
            call.initial_metadata()
            yield updates()
        finally:
            call.cancel()

    @contextlib.contextmanager
    def phase(self, phase: Phase, sandbox: str, *others: str) -> Iterator[None]:
        """Begins a phase, which lasts until the next begins.

        A `setup` block that succeeds begins `agent` as it ends.
        """
        run_ids = [self.mark(name, phase=phase) for name in (sandbox, *others)]
        yield
        if phase == "setup":
            for run_id in run_ids:
                self.mark(run_id, phase="agent")

    @contextlib.contextmanager
    def step(self, name: str, sandbox: str, *others: str) -> Iterator[None]:
        """Names the steps that start inside the block, for example after a tool call."""
        with contextlib.ExitStack() as marked:
            for each in (sandbox, *others):
                marked.callback(self.mark, self.mark(each, step=name), step="")
            yield

    @contextlib.contextmanager
    def trial(
        self, name: str, sandbox: str, *others: str, meta: Mapping[str, object] | None = None
    ) -> Iterator["Trial"]:
        """Puts sandboxes in a trial. A block that succeeds leaves the verdict in the trial's `verdict`."""
        trial = Trial(self, name, tuple(self.mark(each, trial=name, meta=meta) for each in (sandbox, *others)))
        yield trial
        trial.verdict = self.trial_verdict(name)


@dataclass
class Trial:
    """The sandboxes given to `Client.trial`. Each method marks them all."""

    _client: Client
    name: str
    run_ids: tuple[str, ...]
    verdict: Verdict | None = None

    def phase(self, phase: Phase) -> contextlib.AbstractContextManager[None]:
        return self._client.phase(phase, *self.run_ids)

    def step(self, name: str) -> contextlib.AbstractContextManager[None]:
        return self._client.step(name, *self.run_ids)

    def complete(self, completion: float) -> None:
        """Gives the trial's reward: the benchmark's own grade, from 0 to 1."""
        for run_id in self.run_ids:
            self._client.mark(run_id, completion=completion)
