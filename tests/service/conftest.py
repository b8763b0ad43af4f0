import pytest

from tests.support.serving import Served


@pytest.fixture
def served(exits, tmp_path):
    return Served(exits, tmp_path / "runs")
