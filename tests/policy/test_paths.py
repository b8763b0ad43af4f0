import pytest

from observer.policy.paths import PathSet


@pytest.mark.parametrize(
    ("pattern", "covered", "not_covered"),
    [
        ("/tests", "/tests /tests/a/b", "/tests_old /test /a/tests"),
        ("/", "/ /a", "pipe:[1]"),
        ("/w/tests/**", "/w/tests /w/tests/a/b", "/w/tests2/a /w"),
        ("/w/*.py", "/w/a.py /w/.py /w/a.py/b", "/w/a/b.py /w/a.pyc"),
        ("/w/**/t_?.py", "/w/t_1.py /w/a/b/t_1.py", "/w/t_10.py /x/t_1.py"),
        ("**/answers", "/answers /a/b/answers/c", "/a/my-answers"),
        ("/app/[id]", "/app/[id]/page /app/i", "/app/x"),
    ],
)
def test_patterns(pattern, covered, not_covered):
    paths = PathSet([pattern])
    assert [path for path in f"{covered} {not_covered}".split() if path.encode() in paths] == covered.split()


def test_a_hostile_path_cannot_make_matching_run_away():
    assert b"/a" * 2000 not in PathSet(["/**/a/**/a/**/a/**/a/**/b"])


def test_folders_that_lead_to_a_pattern():
    paths = PathSet(["/w/*/tests"])
    assert [paths.lies_below(folder) for folder in (b"/w", b"/w/a")] == [True, False]
    assert [paths.may_lie_below(folder) for folder in (b"/w/a", b"/w/a/src", b"/x")] == [True, False, False]
