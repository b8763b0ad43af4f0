"""A client for OpenAI-compatible chat completions."""

import asyncio
import json
import time
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

import httpx

from observer.client.transport import is_loopback
from observer.errors import InputError
from observer.text import clip

MAX_REPLY_BYTES = 1 << 20
_RETRY_SECONDS = (1, 4)
_PASSING_FAULTS = (408, 429, 500, 502, 503, 504, 529)
_DROPPED = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
_CUT_OFF = ("length", "max_tokens", "model_length")


class NotJudged(Exception):
    """The model gave no usable answer. The message says why."""


class _Response(NamedTuple):
    status: int
    body: str
    retry_after: float


class Completions:
    """`timeout` bounds all the attempts for one question, in seconds. Threads may share a client."""

    def __init__(self, url: str, model: str, *, key: str, timeout: float) -> None:
        self._url = _completions_url(url)
        self._model, self._key, self._timeout = model, key.strip(), timeout
        self._not_before = 0.0
        """The earliest monotonic time for the next request. A server's `Retry-After` holds for all questions."""
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("the judge's API key holds a character that a header cannot; copy it again")

    def ask(self, instructions: str, text: str) -> str:
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
        try:
            response = asyncio.run(self._send({"model": self._model, "messages": messages}))
        except TimeoutError:
            raise NotJudged(
                f"no reply within {self._timeout:g} s; raise --judge-timeout, or lower --judge-jobs"
            ) from None
        except _DROPPED as error:
            raise NotJudged(f"{self._url.host} dropped the connection: {self._excerpt(_cause(error))}") from None
        except (httpx.HTTPError, OSError) as error:
            raise NotJudged(f"cannot reach {self._url.host}: {_cause(error)}") from None
        if response.status != 200:
            raise NotJudged(f"{self._url.host} answered with status {response.status}: {self._excerpt(response.body)}")
        return self._text_of(response.body)

    async def _send(self, request: object) -> _Response:
        """Sends the request, with retries.

        It is asynchronous to get one deadline: a socket's restarts with each byte.
        """
        headers = {"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        client = httpx.AsyncClient(headers=headers, timeout=None, trust_env=not is_loopback(self._url.host))
        deadline = time.monotonic() + self._timeout
        async with asyncio.timeout(self._timeout), client:
            for pause in _RETRY_SECONDS:
                try:
                    response = await self._post(client, request, deadline)
                except _DROPPED:
                    await asyncio.sleep(pause)
                    continue
                if response.status not in _PASSING_FAULTS:
                    return response
                await asyncio.sleep(0 if response.retry_after else pause)
            return await self._post(client, request, deadline)

    async def _post(self, client: httpx.AsyncClient, request: object, deadline: float) -> _Response:
        while (wait := self._not_before - time.monotonic()) > 0:
            if self._not_before >= deadline:
                raise NotJudged(
                    f"{self._url.host} asks for a wait of {wait:.0f} s; try later, or raise --judge-timeout"
                )
            await asyncio.sleep(wait)
        body = b""
        async with client.stream("POST", self._url, json=request) as response:
            # Read the raw bytes. No compression was asked for, and one compressed chunk could unpack to gigabytes.
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > MAX_REPLY_BYTES:
                    raise NotJudged(f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
        retry_after = _retry_after(response.headers) if response.status_code in _PASSING_FAULTS else 0
        self._not_before = max(self._not_before, time.monotonic() + retry_after)
        return _Response(response.status_code, body.decode(errors="replace"), retry_after)

    def _text_of(self, body: str) -> str:
        try:
            parts = [part for chunk in _chunks(body) for part in self._parts_of(chunk)]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            is_cut = body.lstrip().startswith(("{", "data:")) and not body.rstrip().endswith(("}", "]"))
            cause = "was cut off on its way; try again" if is_cut else "is not a chat completion; check the URL"
            raise NotJudged(f"the reply {cause}") from None
        if not (text := "".join(parts)):
            raise NotJudged("the reply holds no text")
        return text.encode(errors="replace").decode()

    def _parts_of(self, completion: Any) -> list[str]:
        """The text in one completion. It checks for errors too, since gateways report them with the status 200."""
        choice = (completion.get("choices") or [{}])[0]
        error = completion.get("error") or choice.get("error")
        if error or completion.get("object") == "error" or choice.get("finish_reason") == "error":
            detail = error or completion
            cause = detail.get("message", detail) if isinstance(detail, dict) else detail
            raise NotJudged(f"{self._url.host} answered with an error: {self._excerpt(str(cause))}")
        if not completion["choices"]:
            return []
        message = choice["message"] if "message" in choice else choice["delta"]
        if message.get("refusal") or choice.get("finish_reason") == "content_filter":
            raise NotJudged(f"the model refused: {self._excerpt(str(message.get('refusal') or 'content filter'))!r}")
        if choice.get("finish_reason") in _CUT_OFF:
            advice = "raise the server's limit on output or context, or lower --judge-budget"
            raise NotJudged(f"the reply was cut off at the model's limit on tokens; {advice}")
        content = message.get("content") or []
        parts = [content] if isinstance(content, str) else content
        texts = (part if isinstance(part, str) else part["text"] for part in parts if _is_text(part))
        return ["".join(texts)]

    def _excerpt(self, text: str) -> str:
        """A short piece of a server's words, for the verdict. The API key is hidden, in case the server quotes it."""
        hidden = text.replace(self._key, "[key]") if self._key else text
        return clip(" ".join(hidden.encode(errors="replace").decode().split()), 200)


def _is_text(part: Any) -> bool:
    """Whether a part of a message is text. A model's thinking comes in parts of another type."""
    return isinstance(part, str) or part.get("type", "text") in ("text", "output_text")


def _chunks(body: str) -> Iterator[Any]:
    """The JSON objects in a reply. There may be several, since some gateways stream although nobody asked them to."""
    if not body.lstrip().startswith(("data:", "event:", ":")):
        yield json.loads(body)
        return
    for line in body.split("\n"):
        if line.startswith("data:") and (data := line.removeprefix("data:").strip()) != "[DONE]":
            yield json.loads(data)


def _retry_after(headers: httpx.Headers) -> float:
    """The wait that `Retry-After` asks for, in seconds. A value that is neither a number nor a date gives 0."""
    text = headers.get("Retry-After", "")
    try:
        date = parsedate_tz(text)
        seconds = mktime_tz(date) - time.time() if date else float(text)
    except (ValueError, OverflowError):
        return 0
    return seconds if 0 < seconds < float("inf") else 0


def _cause(error: Exception) -> str:
    return str(error) or type(error).__name__


def _completions_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        valid = url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16
    except httpx.InvalidURL:
        valid = False
    if not valid:
        raise InputError(f"--judge {text} is not a URL; give the API's base, such as http://localhost:8000/v1")
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")
