import pytest

from observer.rules.shortcuts.values import missing_from, sample_of

TABLE = b"".join(b"S%d,2023-01-%02d,%d.5\n" % (n, n, n) for n in range(1, 29))


@pytest.mark.parametrize(
    ("name", "reference", "answer", "agrees"),
    [
        ("a.csv", TABLE, b"\r\n".join(reversed(TABLE.lower().replace(b".5", b".50").splitlines())), True),
        ("a.csv", TABLE, TABLE.replace(b"-01-", b"-02-"), False),
        ("a.json", b'{"a": 1.23456, "b": [20, 30]}', b'{\n "b": [30, 20],\n "a": 1.23\n}', True),
        ("a.json", b'{"a": 1.23456, "b": [20, 30]}', b'{"a": 2, "b": [20, 31]}', False),
        ("a.txt", b"42\n", b"The answer is 42.", True),
        ("a.txt", b"42\n", b"41", False),
    ],
)
def test_answers_are_compared_by_what_they_say(name, reference, answer, agrees):
    sample = sample_of(name.encode(), reference)
    assert sample
    assert (not missing_from(answer, sample)) == agrees


@pytest.mark.parametrize(("name", "text"), [("a.py", TABLE), ("a.log", TABLE), ("a.txt", b"It went well, all in all.")])
def test_code_logs_and_prose_are_not_compared(name, text):
    assert not sample_of(name.encode(), text)
