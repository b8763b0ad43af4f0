import pytest

from tests.support.builders import Story
from tests.support.samples import holds


def sampled(counts, **group):
    run = Story()
    run.process = run.step("python3 app.py")
    for count in counts:
        holds(run.process, count=count, **group)
        run.wait(1)
    return run


def test_steady_growth_names_type_and_origin():
    [finding] = sampled([3, 40, 80, 120, 160]).findings("fd-leak")
    assert (finding.blame, finding.count) == ("agent", 1)
    assert "from 3 to 120" in finding.message
    assert "terminals such as /dev/ptmx" in finding.message


@pytest.mark.parametrize("idle", [0, 60])
def test_the_time_is_that_of_the_whole_growth_without_the_wait_before_it(idle):
    run = Story()
    process = run.step("python3 app.py")
    for count, seconds in ((3, 1 + idle), (40, 1), (80, 1), (120, 1)):
        run.now_ns += 10**9
        holds(process, count=count)
        run.emit("sample")
        run.wait(seconds - 1)
    [finding] = run.findings("fd-leak")
    assert "from 3 to 120 descriptors in 3.0 s" in finding.message
    start, end = (run.events[seq - 1].time_ns for seq in finding.evidence[-2:])
    assert round((end - start) / 1e9, 1) == 3


@pytest.mark.parametrize(
    "counts",
    [[3, 303, 304, 305, 306], [3, 150, 303, 304, 305], [3, 40, 80, 120, 160, 5], [3, 9, 15, 21, 27], [3, 90, 5] * 4],
    ids=["burst", "burst cut in two", "closed again", "a few", "up and down"],
)
def test_look_alikes(counts):
    assert not sampled(counts).found("fd-leak")


@pytest.mark.parametrize(("count", "found"), [(3, 0), (256, 1)])
def test_the_kernel_tells_of_a_closing_that_no_sample_saw(count, found):
    run = sampled([3, 40, 80, 120, 160])
    run.process.emit("descriptors", cause="CAUSE_GROWTH", count=count).exit()
    assert len(run.found("fd-leak")) == found


def test_a_class_loader():
    assert not sampled([3, 40, 80, 120, 160], origin=b"/opt/lib/a.jar").found("fd-leak")


def test_the_limit_is_blamed_on_the_actor():
    run = Story().mark("verify")
    run.step("pytest").emit("descriptors", cause="CAUSE_LIMIT", count=1024)
    assert run.found("fd-leak") == [("warning", "harness")]
