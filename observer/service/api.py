"""ObserverService."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from typing import Protocol, TypeVar

import grpc

from observer.errors import InputError
from observer.service.news import News
from observer.service.subscription import Subscription
from observer.service.wire import Context, Refusal, statuses, verdict_message
from observer.store import Run, RunStore
from observer.v1 import service_pb2 as pb
from observer.v1.events_pb2 import Mark, Phase

_MAX_MARK_BYTES = 64 << 10
_MAX_PAGE_RUNS = 500
_MAX_PAGE_BYTES = 2 << 20
_MAX_STREAMS = 1000

T = TypeVar("T")


class Sandboxes(Protocol):
    """What the service needs from the daemon. Each method may block, and is called from many threads."""

    def locate(self, name_or_id: str) -> str | None:
        """The id of a container's live run. It waits for a container that is just starting."""

    def barrier(self, run_id: str, mark: Mark | None) -> bool:
        """Returns once all earlier events, and then the mark, are appended. False if the run had finished."""

    def contains(self, pid: int) -> bool:
        """Whether this process is in a sandbox."""


class Api:
    """An evaluator has no `sandboxes`. Calls that may block go to `workers`, and so delay no stream."""

    def __init__(self, store: RunStore, sandboxes: Sandboxes | None, news: News, workers: Executor) -> None:
        self._store = store
        self._sandboxes = sandboxes
        self._news = news
        self._workers = workers

    async def ListRuns(self, request: pb.ListRunsRequest, context: Context) -> pb.ListRunsResponse:
        async with statuses(context):
            return await self._blocking(lambda: self._page(request))

    async def Subscribe(self, request: pb.SubscribeRequest, context: Context) -> AsyncIterator[pb.SubscribeResponse]:
        async with statuses(context):
            if request.sandbox and request.trial:
                raise InputError("a stream cannot follow both a sandbox and a trial; name one of them")
            if len(self._news) >= _MAX_STREAMS:
                raise Refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, f"{_MAX_STREAMS} streams are open; close some")
            only = await self._find(request.sandbox) if request.sandbox else None
            subscription = Subscription(self._store, request, only)
            with self._news.inbox(subscription.wants) as inbox:
                subscription.begin(inbox)
                await context.send_initial_metadata(())
                async for response in subscription.responses(inbox):
                    yield response

    async def AddMark(self, request: pb.AddMarkRequest, context: Context) -> pb.AddMarkResponse:
        async with statuses(context):
            if (sandboxes := self._sandboxes) is None:
                raise _ask_the_daemon("an evaluator takes no marks")
            mark = _checked(request.mark)
            run = await self._find(request.sandbox)

            def add() -> None:
                if run.progress.finished or not sandboxes.barrier(run.id, mark):
                    run.mark_late(mark)

            await self._blocking(add)
            return pb.AddMarkResponse(run_id=run.id)

    async def GetVerdict(self, request: pb.GetVerdictRequest, context: Context) -> pb.GetVerdictResponse:
        async with statuses(context):
            run = await self._find(request.sandbox)
            final = await self._wait(run, request.wait)
            verdict = await self._blocking(lambda: verdict_message(run.verdict(), final=final))
            return pb.GetVerdictResponse(run_id=run.id, verdict=verdict)

    async def GetTrialVerdict(self, request: pb.GetTrialVerdictRequest, context: Context) -> pb.GetTrialVerdictResponse:
        async with statuses(context):
            if (sandboxes := self._sandboxes) and request.wait != pb.WAIT_NONE:
                # Finding no sandbox waits for all that are just starting, and one may belong to the trial.
                await self._blocking(lambda: sandboxes.locate(""))
            runs = await self._blocking(lambda: self._store.runs_of(request.trial)) if request.trial else []
            final = all([await self._wait(run, request.wait) for run in runs])
            verdict = await self._blocking(lambda: self._store.judge_trial(request.trial, runs))
            if not runs or verdict is None:
                raise Refusal(
                    grpc.StatusCode.NOT_FOUND,
                    f"no run belongs to the trial {request.trial[:200]!r}; "
                    "give its containers the label observer.trial, or mark them with --trial",
                )
            return pb.GetTrialVerdictResponse(run_ids=verdict.runs, verdict=verdict_message(verdict, final=final))

    async def _blocking(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._workers, work)

    async def _find(self, sandbox: str) -> Run:
        def find() -> Run | None:
            if run := self._store.get(sandbox):
                return run
            run_id = self._sandboxes.locate(sandbox) if self._sandboxes else None
            return self._store.get(run_id) if run_id else self._store.find(sandbox)

        if not sandbox:
            raise InputError("no sandbox was named; give a container's name or id, or a run id")
        if (run := await self._blocking(find)) is None:
            raise Refusal(
                grpc.StatusCode.NOT_FOUND,
                f"no sandbox {sandbox[:200]!r} has been observed; "
                "check its name or id, and that the observer's selectors match it",
            )
        return run

    async def _wait(self, run: Run, wait: int) -> bool:
        """Tells whether the run has finished."""
        if wait == pb.WAIT_END:
            with self._news.inbox(lambda other: other is run and run.progress.finished) as inbox:
                if not run.progress.finished and await inbox.get() is None:
                    raise Refusal(grpc.StatusCode.UNAVAILABLE, f"the server stopped before {run.id} ended")
        elif wait != pb.WAIT_NONE and not run.progress.finished:
            if (sandboxes := self._sandboxes) is None:
                raise _ask_the_daemon(
                    f"{run.id} is live, so an evaluator may lack its latest events", "wait for its end"
                )
            await self._blocking(lambda: sandboxes.barrier(run.id, None))
        return run.progress.finished

    def _page(self, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        runs = [run.progress.info for run in reversed(self._store.runs(request.trial, live_only=request.live_only))]
        if request.page_token:
            token = re.fullmatch(r"([0-9]{1,20})/(.+)", request.page_token)
            if token is None:
                raise InputError("the page token is not one of this server's; list again from the first page")
            runs = [run for run in runs if (run.start_time_ns, run.run_id) < (int(token[1]), token[2])]
        page, size = pb.ListRunsResponse(), 0
        for run in runs:
            if len(page.runs) >= min(request.page_size or _MAX_PAGE_RUNS, _MAX_PAGE_RUNS) or size > _MAX_PAGE_BYTES:
                page.next_page_token = f"{page.runs[-1].start_time_ns}/{page.runs[-1].run_id}"
                break
            page.runs.append(run)
            size += run.ByteSize()
        return page


def _checked(mark: Mark) -> Mark:
    if not 0 <= mark.completion <= 1:
        raise InputError(f"the completion {mark.completion} is out of range; give a number from 0 to 1")
    if mark.phase not in Phase.values():
        raise InputError(f"there is no phase {mark.phase}; use setup, agent or verify")
    if mark.ByteSize() > _MAX_MARK_BYTES:
        raise InputError(f"a mark of {mark.ByteSize()} bytes is over the limit of 64 KiB; shorten its metadata")
    return mark


def _ask_the_daemon(cause: str, *other_steps: str) -> Refusal:
    steps = ", or ".join(("ask the daemon that observes the sandbox", *other_steps))
    return Refusal(grpc.StatusCode.FAILED_PRECONDITION, f"{cause}; {steps}")
