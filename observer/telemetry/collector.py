"""Posts spans to a collector, and reads its answer as the specification of OTLP over HTTP says.

OpenTelemetry's own exporter tells only whether it failed, and not whether the batch may be sent again.
"""

import contextlib
import gzip
import os
import random
import ssl
import time
import zlib
from collections.abc import Callable, Sequence
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx
import structlog
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.util.re import parse_env_headers

from observer import __version__
from observer.client.transport import is_loopback
from observer.errors import InputError
from observer.text import clip

log = structlog.get_logger()

CALL_SECONDS = 10
FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60
_LONGEST_RETRY_AFTER_SECONDS = 3600
_QUIET_SECONDS = 60
_MAX_REPLY_BYTES = 64 << 10
_RETRYABLE = (429, 502, 503, 504)
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {"gzip": gzip.compress, "deflate": zlib.compress}


class Collector:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._url = parts._replace(path=parts.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces").geturl()
        headers = {"user-agent": f"sandbox-observer/{__version__}", **parse_env_headers(_setting("HEADERS"), True)}
        headers |= {"content-type": "application/x-protobuf", "accept-encoding": "identity"}
        compression = _setting("COMPRESSION").strip().lower()
        self._compress = _COMPRESSORS.get(compression)
        if self._compress:
            headers["content-encoding"] = compression
        self._client = httpx.Client(
            headers={name.encode(): value.encode() for name, value in headers.items()},
            verify=_tls(),
            timeout=CALL_SECONDS,
            trust_env=not is_loopback(parts.hostname or ""),
        )
        self._failures = self._lost = 0
        self._retry_at = self._asked_to_wait_until = self._quiet_until = 0.0

    def is_due(self, *, leaving: bool) -> bool:
        """Whether to try again now. When `leaving`, only a pause that the collector asked for is kept."""
        return time.monotonic() >= (self._asked_to_wait_until if leaving else self._retry_at)

    def send(self, spans: Sequence[ReadableSpan]) -> bool:
        """Sends a batch. Returns True if it was accepted or refused for good, and False if it should be sent again."""
        try:
            response, reply = self._post(encode_spans(spans).SerializeToString())
        except httpx.HTTPError as error:
            self._pause(type(error).__name__, 0)
            return False
        status = f"status {response.status_code}"
        if response.status_code in _RETRYABLE:
            self._pause(status, _retry_after(response.headers.get("retry-after", "")))
            return False
        self._failures, self._retry_at = 0, 0
        if not response.is_success:
            self._refused(len(spans), f"{status} {_status_message(response, reply)}".strip())
            return True
        with contextlib.suppress(DecodeError, UnicodeDecodeError):
            partial = ExportTraceServiceResponse.FromString(reply).partial_success
            if partial.rejected_spans or partial.error_message:
                self._refused(partial.rejected_spans, partial.error_message)
        return True

    def close(self) -> None:
        self._client.close()

    def _post(self, body: bytes) -> tuple[httpx.Response, bytes]:
        body = self._compress(body) if self._compress else body
        reply, deadline = b"", time.monotonic() + CALL_SECONDS
        with self._client.stream("POST", self._url, content=body) as response:
            for chunk in response.iter_raw():
                if len(reply := reply + chunk) > _MAX_REPLY_BYTES or time.monotonic() > deadline:
                    break
        return response, reply

    def _pause(self, cause: str, asked_seconds: float) -> None:
        if not self._failures:
            log.warning("the OTLP collector does not take traces, and will be tried again; check --otlp", cause=cause)
        # The jitter keeps a fleet from coming back all at once.
        backoff = min(FIRST_PAUSE_SECONDS * 2 ** min(self._failures, 20), _LONGEST_PAUSE_SECONDS)
        self._failures += 1
        self._asked_to_wait_until = time.monotonic() + asked_seconds
        self._retry_at = max(self._asked_to_wait_until, time.monotonic() + backoff * random.uniform(0.8, 1.2))

    def _refused(self, count: int, cause: str) -> None:
        self._lost += count
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            what = "refused spans, which will not be sent again" if count else "took the spans with a warning"
            log.warning(f"the OTLP collector {what}", cause=clip(cause, 200), refused_so_far=self._lost)


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _tls() -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=_setting("CERTIFICATE") or None)
        if certificate := _setting("CLIENT_CERTIFICATE"):
            context.load_cert_chain(certificate, _setting("CLIENT_KEY") or None)
    except OSError as error:
        raise InputError(
            f"cannot load the certificates for --otlp: {error.strerror}; "
            "check OTEL_EXPORTER_OTLP_CERTIFICATE, and its CLIENT_CERTIFICATE and CLIENT_KEY"
        ) from None
    return context


def _retry_after(value: str) -> float:
    """Converts a Retry-After header, which holds seconds or a date, to seconds."""
    try:
        seconds = int(value) if value.isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER_SECONDS)


def _status_message(response: httpx.Response, reply: bytes) -> str:
    """The text of an error reply.

    A collector sends a google.rpc.Status, whose message is field 2. A proxy sends text.
    """
    if "protobuf" not in response.headers.get("content-type", ""):
        return " ".join(reply.decode(errors="replace").split())
    with contextlib.suppress(DecodeError):
        fields: Any = UnknownFieldSet(Empty.FromString(reply))  # Its stub does not say that it can be iterated.
        for field in fields:
            if field.field_number == 2 and isinstance(field.data, bytes):
                return field.data.decode(errors="replace")
    return ""
