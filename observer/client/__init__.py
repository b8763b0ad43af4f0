"""Marks runs, follows them and fetches their verdicts. Needs neither root nor the probes."""

from observer.client.aio import AsyncClient, AsyncTrial
from observer.client.calls import NotFound
from observer.client.results import Finding, RunInfo, Update, Verdict
from observer.client.sync import Client, Trial
from observer.client.transport import Tls

__all__ = [
    "AsyncClient",
    "AsyncTrial",
    "Client",
    "Finding",
    "NotFound",
    "RunInfo",
    "Tls",
    "Trial",
    "Update",
    "Verdict",
]
