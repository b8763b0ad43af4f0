import json

import pytest

from observer.policy import parse_policy
from observer.review import read_review
from tests.support.builders import Story
from tests.support.jobs import Job


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize(
    ("keys", "tasks", "warns"),
    [
        (["fix-totl"], ["fix-total", "count-errors"], True),
        (["fix-totla", "*"], ["fix-total"], True),
        (["Fix_total"], ["fix-total"], True),
        (["fix-totl*"], ["fix-total"], True),
        (["fix-total"], ["fix-total"], False),
        (["fix-total"], ["count-errors"], False),
        (["fix-total", "fix-totals"], ["fix-total"], False),
        (["fix-total"], ["fix-total", "fix-totals"], False),
        (["django-11099"], ["django-11098"], False),
        (["parse-a"], ["parse-b"], False),
        (["tar"], ["jar"], False),
    ],
)
def test_only_a_key_that_looks_mistyped_gets_a_warning(tmp_path, keys, tasks, warns, is_stored):
    job, text = Job(tmp_path), json.dumps({"tasks": {key: {"files": {"protected": ["/tests"]}} for key in keys}})
    for task in tasks:
        told = Story(text if is_stored else "{}", phase="setup", run_id=task)
        job.save(told.mark("agent", trial=task, meta={"task": task}).mark("verify", completion=1))
    warnings = read_review([job.runs], None if is_stored else parse_policy(text)).warnings
    assert [f"{keys[0]!r}" in each and f"you meant {tasks[0]!r}" in each for each in warnings] == [True] * warns
