"""Prometheus metrics. No label's value comes from a sandbox, so the number of series is bounded."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector, start_http_server

from observer import __version__
from observer.errors import ObserverError
from observer.evaluator import Gate
from observer.events.messages import GAP_REASONS
from observer.rules import Blame, Severity
from observer.rules.registry import installed_rules
from observer.store import RunStore, RunUpdate

_LAG_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


@contextmanager
def serving_metrics(store: RunStore, address: str) -> Iterator[None]:
    metrics = _Metrics(store)
    host, _, port = address.rpartition(":")
    try:
        server, _ = start_http_server(int(port), host.strip("[]"), metrics.registry)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "that is not a host name")
        raise ObserverError(f"cannot serve metrics on {address}: {cause}; choose another --metrics") from None
    with server, store.listening(metrics.count):
        try:
            yield
        finally:
            server.shutdown()


class _Metrics:
    def __init__(self, store: RunStore) -> None:
        self.registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"observer_{name}", meaning, labels, registry=registry)

        self._events = counter("events", "Events that were recorded and judged.")
        self._lost = counter("lost_events", "Events that were lost before they could be recorded.")
        self._gaps = counter("gaps", "Times that something could not be seen.", "reason")
        self._runs = counter("runs", "Finished runs, by their first verdict.", "gate")
        self._compromised = counter("compromised_runs", "Finished runs that the harness or environment failed.")
        self._findings = counter("findings", "Findings in those verdicts.", "rule", "severity", "blame")
        self._lag = Histogram(
            "observer_lag_seconds",
            "From a batch's first event until it was judged.",
            registry=registry,
            buckets=_LAG_BUCKETS,
        )
        live = Gauge("observer_live_runs", "Runs that have begun and have no verdict yet.", registry=registry)
        live.set_function(lambda: sum(not run.progress.ended for run in store.live_runs()))
        Info("observer_build", "The observer's version.", registry=registry).info({"version": __version__})
        ProcessCollector(registry=registry)
        # rate() cannot see the first step of a series that does not begin at zero.
        for gate in Gate:
            self._runs.labels(gate)
        for reason in GAP_REASONS.values():
            self._gaps.labels(reason)
        for rule in installed_rules():
            self._findings.labels(rule, Severity.VIOLATION, Blame.AGENT)

    def count(self, update: RunUpdate) -> None:
        if update.events:
            self._events.inc(update.events)
            self._lag.observe(max(update.lag_ns, 0) / 1e9)
        for gap in update.gaps:
            self._lost.inc(gap.lost_events)
            self._gaps.labels(GAP_REASONS.get(gap.reason, "unspecified")).inc()
        # Findings are counted only at the end, because a live run's finding can still be withdrawn.
        if update.result and update.result.is_first:
            verdict = update.result.verdict
            self._compromised.inc(verdict.compromised)
            for finding in verdict.findings:
                self._findings.labels(finding.rule, finding.severity, finding.blame).inc()
            self._runs.labels(verdict.gate).inc()
