import asyncio
import subprocess
import sys
from dataclasses import replace

import pytest

from observer.client import AsyncClient, Client, NotFound
from observer.errors import InputError, ObserverError
from observer.events import as_json
from observer.recording import Recording
from observer.service import api
from tests.support.serving import Served, authority, begin, record, story

MARKS = [
    {"trial": "t", "meta": {"attempt": "2"}},
    {"phase": "setup"},
    {"phase": "agent"},
    {"step_name": "call-1"},
    {"step_name": ""},
    {"phase": "verify"},
    {"completion": 1},
]


@pytest.fixture
def served(exits, tmp_path):
    return Served(exits, tmp_path / "runs")


def marks(run):
    lines = [as_json(event) for event in Recording(run.path).events() if event.HasField("mark")]
    keys = ("trial", "meta", "phase", "completion", "step_name")
    return [{key: line[key] for key in keys if line.get(key) or (key == "step_name" and key in line)} for line in lines]


def test_context_managers_mark_every_sandbox_of_a_trial(served):
    runs = [begin(served.store, story(name, name=f"{name}-box")) for name in ("a", "b")]
    with served.client.trial("t", "a-box", "b-box", meta={"attempt": 2}) as trial:
        with trial.phase("setup"):
            pass
        with pytest.raises(ZeroDivisionError), trial.step("call-1"):
            _ = 1 / 0
        with trial.phase("verify"):
            trial.complete(True)
    assert [marks(run) for run in runs] == [MARKS, MARKS]
    assert (trial.verdict.gate, trial.verdict.score, trial.verdict.run_ids) == ("pass", 1, ("a", "b"))


def test_the_async_client_does_the_same(served):
    run = begin(served.store, story())

    async def use():
        async with AsyncClient(served.socket) as client, client.subscribe(skip_past=True) as updates:
            async with client.trial("t", "box", meta={"attempt": 2}) as trial:
                async with trial.phase("setup"):
                    pass
                async with trial.step("call-1"):
                    pass
                async with trial.phase("verify"):
                    await trial.complete(1)
            with pytest.raises(NotFound):
                await client.verdict("absent")
            with pytest.raises(NotFound):
                async with client.subscribe("absent") as nothing:
                    await anext(nothing)
            return trial.verdict, await client.verdict("box"), await client.runs(), await anext(updates)

    trial, verdict, runs, update = asyncio.run(use())
    assert marks(run) == MARKS and trial.score == verdict.score == 1
    assert runs[0].trials == ("t",) and update.run_id == run.id


def test_a_setup_that_fails_is_never_judged_clean(served):
    begin(served.store, story(phase="setup"))
    with pytest.raises(ZeroDivisionError), served.client.phase("setup", "box"):
        _ = 1 / 0
    assert served.client.verdict("box").gate == "inconclusive"


def test_both_clients_gather_every_page(served, monkeypatch):
    async def listed():
        async with AsyncClient(served.socket) as client:
            return await client.runs()

    monkeypatch.setattr(api, "_MAX_PAGE_RUNS", 2)
    for number in range(5):
        record(served.store, story(f"run-{number}"))
    assert len(served.client.runs()) == len(asyncio.run(listed())) == 5


def test_the_address_comes_from_the_environment(served, monkeypatch):
    for address in (served.socket, f"unix:{served.socket}", f"unix://{served.socket}"):
        monkeypatch.setenv("OBSERVER_SOCKET", str(address))
        with Client() as client:
            assert client.runs() == []


def test_an_absent_server_is_explained_by_calls_and_streams(tmp_path):
    async def subscribe():
        async with AsyncClient(tmp_path / "absent") as client, client.subscribe() as updates:
            await anext(updates)

    with Client(tmp_path / "absent") as client, client.subscribe() as updates:
        for use in (client.runs, lambda: next(updates), lambda: asyncio.run(subscribe())):
            with pytest.raises(ObserverError, match="nothing listens there"):
                use()


def test_a_bad_address_or_certificate_is_named_before_any_connection(tmp_path):
    issue = authority(tmp_path / "pki")
    tls, other = issue("one"), issue("other")
    for address, files, cause in [
        ("evaluator.example.org:7443", None, "needs mutual TLS"),
        ("https://127.0.0.1:7443", tls, "is a URL"),
        ("127.0.0.1:7443", replace(tls, ca=tmp_path / "absent"), "absent: No such file"),
        ("127.0.0.1:7443", replace(tls, cert=tls.key), "one.key holds no certificate"),
        ("127.0.0.1:7443", replace(tls, key=other.key), "other.key is not the key of"),
    ]:
        with pytest.raises(InputError, match=cause):
            Client(address, tls=files)


def test_marking_imports_nothing_heavy():
    source = "import sys, observer.cli.mark; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout.split()
    assert "grpc" in loaded and not {"pydantic", "structlog", "rich", "docker", "zstandard", "yaml"} & set(loaded)


def test_certificates_may_have_a_bom_and_crlf(exits, tmp_path):
    tls = authority(tmp_path / "pki")("both")
    for path in (tls.cert, tls.key, tls.ca):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    served = Served(exits, tmp_path / "runs", listen="127.0.0.1:0", tls=tls)
    with Client(f"127.0.0.1:{served.server.port}", tls=tls) as client:
        assert client.runs() == []


def test_a_word_of_the_wrong_type_is_bad_input(served):
    with pytest.raises(InputError, match="True is not a wait; use one of"):
        served.client.verdict("box", wait=True)
