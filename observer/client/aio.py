"""The asyncio client. `sync.py` documents each method."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import grpc

from observer.client import calls, results
from observer.client.calls import Phase, Wait, explained
from observer.client.results import RunInfo, Severity, Update, Verdict
from observer.client.transport import Address, Tls
from observer.v1.service_pb2_grpc import ObserverServiceStub


class AsyncClient:
    """`Client`, with coroutines. It belongs to the event loop that first uses it."""

    def __init__(
        self,
        address: str | Path | None = None,
        *,
        tls: Tls | None = None,
        timeout: float | None = calls.TIMEOUT_SECONDS,
    ) -> None:
        self._address = Address(address, tls)
        self._timeout = timeout

    @cached_property
    def _channel(self) -> grpc.aio.Channel:
        return self._address.async_channel()

    @cached_property
    def _stub(self) -> Any:
        return ObserverServiceStub(self._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close(None)

    async def mark(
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
        request = calls.mark_request(sandbox, phase, completion, meta, trial, step, policy)
        with explained(self._address, is_mark=True):
            return str((await self._stub.AddMark(request, timeout=self._timeout)).run_id)

    async def verdict(self, sandbox: str, *, wait: Wait = "barrier") -> Verdict:
        with explained(self._address):
            response = await self._stub.GetVerdict(calls.verdict_request(sandbox, wait), timeout=self._timeout)
        return results.verdict_from(response.verdict, [response.run_id])

    async def trial_verdict(self, trial: str, *, wait: Wait = "barrier") -> Verdict:
        with explained(self._address):
            response = await self._stub.GetTrialVerdict(calls.trial_request(trial, wait), timeout=self._timeout)
        return results.verdict_from(response.verdict, response.run_ids)

    async def runs(self, *, trial: str | None = None, live_only: bool = False) -> list[RunInfo]:
        request = calls.list_request(trial, live_only)
        runs: list[RunInfo] = []
        while True:
            with explained(self._address):
                response = await self._stub.ListRuns(request, timeout=self._timeout)
            runs += map(results.run_from, response.runs)
            if not response.next_page_token:
                return runs
            request.page_token = response.next_page_token

    @contextlib.asynccontextmanager
    async def subscribe(
        self,
        sandbox: str | None = None,
        *,
        trial: str | None = None,
        kinds: Iterable[str] | None = None,
        severity: Severity | None = None,
        resume: Mapping[str, int] | None = None,
        include_ended: bool = False,
        skip_past: bool = False,
    ) -> AsyncIterator[AsyncIterator[Update]]:
        request = calls.subscribe_request(sandbox, trial, kinds, severity, resume, include_ended, skip_past)
        call = self._stub.Subscribe(request)

        async def updates() -> AsyncIterator[Update]:
            with explained(self._address):
                async for response in call:
                    yield results.update_from(response)

        try:
            await call.initial_metadata()
            yield updates()
        finally:
            call.cancel()

    @contextlib.asynccontextmanager
    async def phase(self, phase: Phase, sandbox: str, *others: str) -> AsyncIterator[None]:
        run_ids = [await self.mark(name, phase=phase) for name in (sandbox, *others)]
        yield
        if phase == "setup":
            for run_id in run_ids:
                await self.mark(run_id, phase="agent")

    @contextlib.asynccontextmanager
    async def step(self, name: str, sandbox: str, *others: str) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as marked:
            for each in (sandbox, *others):
                marked.push_async_callback(self.mark, await self.mark(each, step=name), step="")
            yield

    @contextlib.asynccontextmanager
    async def trial(
        self, name: str, sandbox: str, *others: str, meta: Mapping[str, object] | None = None
    ) -> AsyncIterator["AsyncTrial"]:
        run_ids = [await self.mark(each, trial=name, meta=meta) for each in (sandbox, *others)]
        trial = AsyncTrial(self, name, tuple(run_ids))
        yield trial
        trial.verdict = await self.trial_verdict(name)


@dataclass
class AsyncTrial:
    """`Trial`, with coroutines."""

    _client: AsyncClient
    name: str
    run_ids: tuple[str, ...]
    verdict: Verdict | None = None

    def phase(self, phase: Phase) -> contextlib.AbstractAsyncContextManager[None]:
        return self._client.phase(phase, *self.run_ids)

    def step(self, name: str) -> contextlib.AbstractAsyncContextManager[None]:
        return self._client.step(name, *self.run_ids)

    async def complete(self, completion: float) -> None:
        for run_id in self.run_ids:
            await self._client.mark(run_id, completion=completion)
