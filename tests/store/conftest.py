import pytest

from observer.store import open_store


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "runs")
