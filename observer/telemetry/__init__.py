"""Tells Prometheus and OpenTelemetry what a store takes in. Their libraries load only when asked for."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from observer.client.transport import tcp_host
from observer.errors import InputError, ObserverError
from observer.extras import install_command
from observer.store import RunStore


@dataclass(frozen=True)
class Telemetry:
    """Each field is the command-line option of that name."""

    metrics: str | None = None
    otlp: str | None = None

    def __post_init__(self) -> None:
        if self.metrics is not None and tcp_host(self.metrics) is None:
            raise InputError(f"--metrics {self.metrics} is not HOST:PORT; write it like 127.0.0.1:9464 or [::]:9464")
        if self.otlp is not None and not _is_web_address(self.otlp):
            raise InputError("--otlp is not an HTTP address; write it like http://collector.example.org:4318")

    @contextmanager
    def of(self, store: RunStore) -> Iterator[None]:
        with ExitStack() as stack:
            if self.metrics:
                from observer.telemetry.metrics import serving_metrics

                stack.enter_context(serving_metrics(store, self.metrics))
            if self.otlp:
                try:
                    from observer.telemetry.traces import exporting_traces
                except ModuleNotFoundError:
                    raise ObserverError(
                        f"--otlp needs OpenTelemetry, which is not installed; run `{install_command('otlp')}`"
                    ) from None
                stack.enter_context(exporting_traces(store, self.otlp))
            yield


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
