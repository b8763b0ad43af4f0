import pytest
from hypothesis import given
from hypothesis import strategies as st

from observer.recording import writer
from observer.store import open_store
from observer.store.reader import RunReader
from tests.support.serving import story

TOLD = story(reads=60)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two live runs in many frames."""
    store = open_store(tmp_path_factory.mktemp("runs"))
    runs = [store.create(name, TOLD.policy) for name in ("a", "b")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "_FRAME_BYTES", 400)
        patch.setattr("observer.store.tail._JOIN_BYTES", 300)
        for start in range(0, len(TOLD.events), 3):
            for run in runs:
                run.append(TOLD.events[start : start + 3])
        yield runs


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(1, len(TOLD.events) + 2))))
def test_any_run_can_be_read_from_any_event_in_any_order(runs, reads):
    readers = RunReader(), RunReader()
    for index, start in reads:
        events = list(readers[start % 2].read(runs[index], runs[index].progress, start).events)
        assert events == TOLD.events[start - 1 :][: max(1, len(events))]
