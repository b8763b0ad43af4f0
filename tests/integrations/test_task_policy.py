import pytest
import yaml

from observer.errors import InputError
from observer.integrations.task_policy import policy_in_folder, policy_in_metadata

KEYS = {"version": 1, "lift": ["/tests"]}


@pytest.mark.parametrize("name", ["observer.yaml", "observer.yml", "Observer.YAML"])
def test_a_folders_policy_is_found_as_people_name_it(tmp_path, name):
    assert policy_in_folder(tmp_path) is None
    (tmp_path / name).write_bytes(b"\xef\xbb\xbflift:\r\n- /tests\r\n")
    assert yaml.safe_load(policy_in_folder(tmp_path)) == KEYS


def test_two_policies_in_a_folder_are_refused(tmp_path):
    for name in ("observer.yaml", "observer.yml"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="holds both"):
        policy_in_folder(tmp_path)


def test_metadata_gives_keys_text_or_a_file(tmp_path):
    file = tmp_path / "own.yaml"
    file.write_text("lift: [/tests]")
    for value in (KEYS, file.read_text(), file, str(file)):
        assert yaml.safe_load(policy_in_metadata({"observer.yaml": value})) == KEYS
    assert yaml.safe_load(policy_in_metadata({"observer": KEYS})) == KEYS
    assert policy_in_metadata({"observer": "a witness", "observer.yaml": None}) is None


@pytest.mark.parametrize(("value", "message"), [({"lfit": []}, "did you mean 'lift'"), ("gone.yaml", "cannot read")])
def test_a_mistake_in_metadata_is_named(value, message):
    with pytest.raises(InputError, match=message):
        policy_in_metadata({"observer.yaml": value})
