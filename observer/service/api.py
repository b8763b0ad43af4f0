"""Implements the gRPC service `ObserverService`."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, Future
from typing import Protocol, TypeVar

import grpc

from observer.errors import InputError, ObserverError
from observer.policy import parse_policy
from observer.policy.tasks import task_policy
from observer.rules.faults.harness_error import ERROR_KEY
from observer.rules.registry import rule_settings
from observer.secrets.text import redact_mark
from observer.service.news import News
from observer.service.subscription import Subscription
from observer.service.wire import Context, Refusal, statuses, verdict_message
from observer.store import AnyRun, LiveRun, RunStore
from observer.v1 import service_pb2 as pb
from observer.v1.events_pb2 import Event, Mark, Phase

_MAX_MARK_BYTES = 64 << 10
_MAX_PAGE_RUNS = 500
_MAX_PAGE_BYTES = 2 << 20
_MAX_STREAMS = 1000
_STALL_SECONDS = 90  # A silent worker is killed sooner, so its replacement still has time to answer.

T = TypeVar("T")


class Sandboxes(Protocol):
    """What the service needs from the daemon. Each method may block, and is called from many threads."""

    def wait_for_container(self, name_or_id: str) -> None:
        """Returns once the store knows the run of a container that is just starting, if there is such a container."""

    def wait_for_trial(self, trial: str) -> None:
        """Like `wait_for_container`, for every starting container that may belong to the trial."""

    def barrier(self, run_id: str, mark: Mark | None) -> Future[bool | None]:
        """Asks the run's writer to store all events so far, and then the mark. This call does not block.

        The future's result is True once they are stored, False if the run no longer has a writer, and None if the
        writer failed.
        """

    def contains(self, pid: int) -> bool:
        """Whether this process is in a sandbox."""


class Api:
    """The RPC handlers. In the evaluator service, `sandboxes` is None.

    Calls that may block run on `threads`, so that they delay no stream.
    """

    def __init__(self, store: RunStore, sandboxes: Sandboxes | None, news: News, threads: Executor) -> None:
        self._store = store
        self._sandboxes = sandboxes
        self._news = news
        self._threads = threads

    async def ListRuns(self, request: pb.ListRunsRequest, context: Context) -> pb.ListRunsResponse:
        async with statuses(context):
            return await self._blocking(lambda: self._page(request))

    async def Subscribe(self, request: pb.SubscribeRequest, context: Context) -> AsyncIterator[pb.SubscribeResponse]:
        async with statuses(context):
            if request.sandbox and request.trial:
                raise InputError("a stream cannot follow both a sandbox and a trial; name one of them")
            if len(self._news) >= _MAX_STREAMS:
                raise Refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, f"{_MAX_STREAMS} streams are open; close some")
            request.trial = self._store.trials.stored_name(request.trial)
            only = (await self._find(request.sandbox))[-1].id if request.sandbox else None
            subscription = Subscription(self._store, request, only)
            with self._news.inbox(subscription.wants) as inbox:
                self._store.followers += 1
                try:
                    for run_id in await self._blocking(subscription.begin):
                        inbox.put(run_id)
                    await context.send_initial_metadata(())
                    async for response in subscription.responses(inbox):
                        yield response
                finally:
                    self._store.followers -= 1

    async def AddMark(self, request: pb.AddMarkRequest, context: Context) -> pb.AddMarkResponse:
        async with statuses(context):
            if (sandboxes := self._sandboxes) is None:
                raise _ask_the_daemon("an evaluator takes no marks")
            mark = redact_mark(_checked(request.mark))
            mark.trial = self._store.trials.stored_name(mark.trial)
            if not request.sandbox and mark.trial and mark.meta.get(ERROR_KEY):
                await self._blocking(lambda: self._store.trials.add_unobserved(mark.trial, mark.meta))
                return pb.AddMarkResponse()
            run = (await self._find(request.sandbox))[-1]

            async def add() -> None:
                if not (isinstance(run, LiveRun) and await _pass_barrier(sandboxes, run, mark)):
                    await self._blocking(
                        lambda: self._store.mark_late(run.id, [Event(time_ns=time.time_ns(), mark=mark)])
                    )

            await asyncio.shield(add())  # A mark is applied even if its client stops waiting.
            return pb.AddMarkResponse(run_id=run.id)

    async def GetVerdict(self, request: pb.GetVerdictRequest, context: Context) -> pb.GetVerdictResponse:
        async with statuses(context):
            runs = await self._find(request.sandbox)
            final = all([await self._wait(run, request.wait) for run in runs])
            last, store = runs[-1], self._store
            by_run_id = last.id == request.sandbox
            verdict = await self._blocking(
                lambda: store.verdict(last.id) if by_run_id else store.listing.container_verdict(last)
            )
            return pb.GetVerdictResponse(run_id=last.id, verdict=verdict_message(verdict, final=final))

    async def GetTrialVerdict(self, request: pb.GetTrialVerdictRequest, context: Context) -> pb.GetTrialVerdictResponse:
        trials, trial = self._store.trials, self._store.trials.stored_name(request.trial)
        async with statuses(context):
            if (sandboxes := self._sandboxes) and request.wait != pb.WAIT_NONE:
                await self._blocking(lambda: sandboxes.wait_for_trial(request.trial))
            for run in trials.runs(trial):
                await self._wait(run, request.wait)
            final = trials.is_over(trial)
            verdict = await self._blocking(lambda: trials.verdict(trial)) if trials.is_listed(trial) else None
            if verdict is None:
                raise Refusal(
                    grpc.StatusCode.NOT_FOUND,
                    f"no run belongs to the trial {trial[:200]!r}; "
                    "give its containers the label observer.trial, or mark them with --trial",
                )
            message = verdict_message(verdict, final=final and trials.is_over(trial))
            return pb.GetTrialVerdictResponse(run_ids=verdict.runs, verdict=message)

    async def _blocking(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def _find(self, sandbox: str) -> list[AnyRun]:
        """The run with this id, or all runs of this container, the oldest first."""

        def find() -> list[AnyRun]:
            if run := self._store.get(sandbox):
                return [run]
            if self._sandboxes:
                self._sandboxes.wait_for_container(sandbox)
            return self._store.listing.of_container(sandbox)

        if not sandbox:
            raise InputError("no sandbox was named; give a container's name or id, or a run id")
        if not (runs := await self._blocking(find)):
            raise Refusal(
                grpc.StatusCode.NOT_FOUND,
                f"no sandbox {sandbox[:200]!r} has been observed; "
                "check its name or id, and that the observer's selectors match it",
            )
        return runs

    async def _wait(self, run: AnyRun, wait: int) -> bool:
        """Waits as the request's `wait` field asks, and returns whether the run has ended."""
        if wait == pb.WAIT_END:
            with self._news.inbox(lambda update: update.run_id == run.id and update.progress.ended) as inbox:
                if not run.progress.ended and await inbox.get() is None:
                    raise Refusal(grpc.StatusCode.UNAVAILABLE, f"the server stopped before {run.id} ended")
        elif wait != pb.WAIT_NONE and not run.progress.ended:
            if (sandboxes := self._sandboxes) is None:
                raise _ask_the_daemon(
                    f"{run.id} is live, so an evaluator may lack its latest events", "wait for its end"
                )
            await _pass_barrier(sandboxes, run, None)
        return run.progress.ended

    def _page(self, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        before = None
        if request.page_token:
            token = re.fullmatch(r"([0-9]{1,20})/(.+)", request.page_token)
            if token is None:
                raise InputError("the page token is not one of this server's; list again from the first page")
            before = int(token[1]), token[2]
        limit = min(request.page_size or _MAX_PAGE_RUNS, _MAX_PAGE_RUNS)
        trial = self._store.trials.stored_name(request.trial)
        runs = self._store.listing.page(before, limit + 1, trial=trial, live_only=request.live_only)
        page, size = pb.ListRunsResponse(), 0
        for run in (each.progress.info for each in runs):
            if len(page.runs) >= limit or size > _MAX_PAGE_BYTES:
                page.next_page_token = f"{page.runs[-1].start_time_ns}/{page.runs[-1].run_id}"
                break
            page.runs.append(run)
            size += run.ByteSize()
        return page


async def _pass_barrier(sandboxes: Sandboxes, run: AnyRun, mark: Mark | None) -> bool:
    """Waits for `Sandboxes.barrier` while the run makes progress, and returns its result.

    The wait holds no thread, so any number of calls can wait at once.
    """
    answer = asyncio.wrap_future(sandboxes.barrier(run.id, mark))
    while not answer.done():
        last_seq = run.progress.info.last_seq
        await asyncio.wait([answer], timeout=_STALL_SECONDS)
        if not answer.done() and run.progress.info.last_seq == last_seq:
            fate = "" if mark is None else ", though the mark is still applied if it goes on"
            raise ObserverError(
                f"the run {run.id} is stalled, perhaps on a file system in its sandbox{fate}; see the log"
            )
    if (passed := answer.result()) is None:
        raise ObserverError(f"the observer failed while recording {run.id}; its log has the cause")
    return passed


def _checked(mark: Mark) -> Mark:
    if not 0 <= mark.completion <= 1:
        raise InputError(f"the completion {mark.completion} is out of range; give a number from 0 to 1")
    if mark.phase not in Phase.values():
        raise InputError(f"there is no phase {mark.phase}; use setup, agent or verify")
    if mark.ByteSize() > _MAX_MARK_BYTES:
        raise InputError(f"a mark of {mark.ByteSize()} bytes is over the limit of 64 KiB; shorten its metadata")
    if mark.policy:
        task_policy(parse_policy("{}"), "", mark.policy, rule_settings())
    return mark


def _ask_the_daemon(cause: str, *other_steps: str) -> Refusal:
    steps = ", or ".join(("ask the daemon that observes the sandbox", *other_steps))
    return Refusal(grpc.StatusCode.FAILED_PRECONDITION, f"{cause}; {steps}")
