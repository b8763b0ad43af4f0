from tests.support import surface


def test_all_that_was_promised_is_still_there():
    assert surface.beyond(surface.listed(), surface.current()) == {}


def test_nothing_becomes_public_unnoticed():
    new = surface.beyond(surface.current(), surface.listed())
    assert not new, f"if these are meant to last, run `python -m tests.support.surface`: {new}"
