import logging
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from observer.errors import ObserverError
from observer.integrations import bridge


@pytest.fixture(autouse=True)
def in_a_child(monkeypatch):
    monkeypatch.setenv(bridge.PYTHON_VARIABLE, sys.executable)


def test_a_call_that_blocks_holds_up_no_other():
    barrier = bridge.create("threading:Barrier", 8)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: barrier.wait(), range(8))) == list(range(8))


def test_an_error_reaches_the_caller_and_the_child_goes_on():
    table = bridge.create("builtins:dict")
    table.update({"odd": "\n\udcff" * 100_000})
    with pytest.raises(ObserverError, match="KeyError"):
        table.pop("absent")
    assert table.pop("odd") == "\n\udcff" * 100_000


def test_warnings_reach_the_harnesss_log_and_prints_are_no_answers(caplog):
    with caplog.at_level(logging.WARNING):
        bridge.create("logging:getLogger", "any").warning("%d%% lost", 5)
    assert caplog.messages == ["5% lost"]
    assert bridge.create("importlib:import_module", "builtins").print("[0, 1]\n" * 5000) is None


def test_a_child_that_dies_is_replaced_even_after_a_call_that_kills_every_child():
    system = bridge.create("importlib:import_module", "os")
    first = system.getpid()
    os.kill(first, signal.SIGKILL)
    assert system.getpid() != first
    with pytest.raises(ObserverError, match="ended with status 7"):
        system._exit(7)
    assert system.getppid() == os.getpid()


def test_an_interpreter_that_is_missing_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv(bridge.PYTHON_VARIABLE, str(tmp_path / "absent"))
    with pytest.raises(ObserverError, match=r"cannot run .*absent"):
        bridge.create("builtins:dict").clear()
