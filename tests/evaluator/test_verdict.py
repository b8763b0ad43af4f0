import json
from pathlib import Path

import pytest

from observer.errors import InputError
from observer.evaluator import Verdict

STORED = Path(__file__).with_name("verdict-1.json").read_text()


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_stored_verdict_of_schema_1_opens_whole():
    assert holds(Verdict.from_json(STORED).to_json(), json.loads(STORED))


@pytest.mark.parametrize(
    ("text", "advice"), [(STORED[:200], "Invalid JSON"), ("{}", "gate"), ('{"schema": 2}', "upgrade")], ids=range(3)
)
def test_what_is_no_verdict_gets_a_message(text, advice):
    with pytest.raises(InputError, match=advice):
        Verdict.from_json(text)
