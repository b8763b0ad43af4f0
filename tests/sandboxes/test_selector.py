import pytest

from observer.sandboxes.selector import Selector
from observer.v1.events_pb2 import RunStart

CONTAINER = RunStart(name="sweb.eval.one", image="example.org:5000/tasks/one", labels={"team": "a", "empty": ""})


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        (Selector(), True),
        (Selector(labels=("team", "empty=")), True),
        (Selector(labels=("team=a", "other")), False),
        (Selector(labels=("team=",)), False),
        (Selector(names=("other", "sweb.*")), True),
        (Selector(names=("sweb",)), False),
        (Selector(images=("*/tasks/one:latest",)), True),
        (Selector(images=("example.org",)), False),
        (Selector(labels=("team",), images=("other",)), False),
        (Selector(container_id="0" * 64), False),
    ],
)
def test_labels_all_hold_and_globs_are_alternatives(selector, selected):
    assert selector.matches(CONTAINER) is selected


def test_an_image_without_a_tag_selects_every_tag():
    assert Selector(images=("python",)).matches(RunStart(image="python:3.12@sha256:00"))


def test_a_namespace_matches_only_pods():
    pod = RunStart(labels={"io.kubernetes.pod.namespace": "benchmarks"})
    selector = Selector(namespaces=("other", "bench*"))
    assert [selector.matches(start) for start in (pod, RunStart())] == [True, False]
