import pytest

from observer.errors import InputError
from observer.views.output import writing
from tests.support.views import cheating, saved


def test_a_failure_leaves_the_old_file_and_no_draft(tmp_path):
    (target := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), writing(target) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent/out", "No such file"), ("run-1", "Is a directory"), ("run-1/events.rec", "part of a recorded run")],
)
def test_a_bad_place_is_named(tmp_path, name, cause):
    saved(tmp_path, cheating())
    with pytest.raises(InputError, match=cause), writing(tmp_path / name):
        pass
