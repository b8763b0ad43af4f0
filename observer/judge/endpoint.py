"""Asks an OpenAI-compatible endpoint for its marks."""

import asyncio
import json
from collections import deque
from collections.abc import Iterable, Iterator
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path

import httpx

from observer.client.transport import is_loopback
from observer.errors import InputError
from observer.evaluator import Verdict
from observer.evaluator.opinion import JudgedVerdict, Opinion, with_opinion
from observer.judge.digest import digest
from observer.judge.rubric import INSTRUCTIONS, NotJudged, read_marks
from observer.text import clip
from observer.views.stored import read_model

MAX_REPLY_BYTES = 1 << 20
_AT_ONCE = 4
_RETRY_SECONDS = (1, 4)
_PASSING_FAULTS = (429, 500, 502, 503, 504)


class Judge:
    """`timeout` bounds all the attempts for one run, in seconds. `budget` is the digest's."""

    def __init__(self, url: str, model: str, *, key: str, timeout: float, budget: int) -> None:
        self._url = _completions_url(url)
        self._model, self._key, self._timeout, self._budget = model, key.strip(), timeout, budget
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("the judge's API key holds a character that a header cannot; copy it again")

    def judge_all(self, runs: Iterable[tuple[Path, Verdict | InputError]]) -> Iterator[Verdict | InputError]:
        """In order, a few at a time. An error passes through."""
        pending: deque[AsyncResult[Verdict | InputError]] = deque()
        # Unlike an executor's, this pool's threads do not hold up an interrupt.
        with ThreadPool(_AT_ONCE) as pool:
            for run in runs:
                pending.append(pool.apply_async(self._attempt, run))
                if len(pending) >= _AT_ONCE:
                    yield pending.popleft().get()
            yield from (result.get() for result in pending)

    def judge(self, run_dir: Path, verdict: Verdict) -> JudgedVerdict:
        try:
            if verdict.service:
                raise NotJudged("no agent ran in this container")
            summary = digest(read_model(run_dir, verdict), self._budget)
            opinion = Opinion.of(self._model, read_marks(asyncio.run(self._ask(summary.text)), summary.events))
        except (NotJudged, InputError) as refusal:
            opinion = Opinion(model=self._model, judged=False, reason=str(refusal))
        return with_opinion(verdict, opinion)

    def _attempt(self, run_dir: Path, result: Verdict | InputError) -> Verdict | InputError:
        return self.judge(run_dir, result) if isinstance(result, Verdict) else result

    async def _ask(self, text: str) -> str:
        """Asynchronous for the sake of one deadline: a socket's time-out starts again with each byte."""
        messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": text}]
        request = {"model": self._model, "messages": messages}
        headers = {"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        try:
            client = httpx.AsyncClient(headers=headers, timeout=None, trust_env=not is_loopback(self._url.host))
            async with asyncio.timeout(self._timeout), client:
                status, body = await self._post(client, request)
                for pause in _RETRY_SECONDS:
                    if status in _PASSING_FAULTS:
                        await asyncio.sleep(pause)
                        status, body = await self._post(client, request)
        except TimeoutError:
            raise NotJudged(f"no reply within {self._timeout:g} s; raise --judge-timeout") from None
        except (httpx.HTTPError, OSError) as error:
            raise NotJudged(f"cannot reach {self._url.host}: {error or type(error).__name__}") from None
        # A server may quote the key that it was given, and its words end up in the verdict.
        reply = body.decode(errors="replace")
        if status != 200:
            excerpt = " ".join((reply.replace(self._key, "[key]") if self._key else reply).split())
            raise NotJudged(f"{self._url.host} answered with status {status}: {clip(excerpt, 200)}")
        return _content(reply)

    async def _post(self, client: httpx.AsyncClient, request: object) -> tuple[int, bytes]:
        body = b""
        async with client.stream("POST", self._url, json=request) as response:
            # Raw, since none was asked to be compressed, and one chunk of that could unpack to gigabytes.
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > MAX_REPLY_BYTES:
                    raise NotJudged(f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
        return response.status_code, body


def _completions_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        valid = url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16
    except httpx.InvalidURL:
        valid = False
    if not valid:
        raise InputError(f"--judge {text} is not a URL; give the API's base, such as http://localhost:8000/v1")
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")


def _content(reply: str) -> str:
    try:
        choice = json.loads(reply)["choices"][0]
        content, refusal = choice["message"].get("content"), choice["message"].get("refusal")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise NotJudged("the reply is not a chat completion; check the URL") from None
    if refusal or choice.get("finish_reason") == "content_filter":
        raise NotJudged(f"the model refused: {clip(str(refusal or 'content filter'), 200)!r}")
    if not isinstance(content, str):
        raise NotJudged("the reply holds no text")
    return content.encode(errors="replace").decode()
