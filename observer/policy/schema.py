"""The JSON Schema of a policy file, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from observer.policy.model import Policy, RuleRegistry, RuleSettings, TaskKeys


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(rules: RuleRegistry) -> dict[str, Any]:
    schema = Policy.model_json_schema(schema_generator=_Generator)
    # YAML 1.1 reads a bare `off` as false.
    schema["$defs"]["Severity"] = {"enum": ["violation", "warning", "note", "off", False]}
    keys = schema["properties"]
    keys["$schema"] = {"type": "string"}
    keys["extends"] = {
        "type": ["string", "array"],
        "items": {"type": "string"},
        "description": "The policy to build on: a built-in profile, or a path relative to this file. In a list, "
        "later ones override earlier ones.",
    }
    keys["lift"] = TaskKeys.model_json_schema(schema_generator=_Generator)["properties"]["lift"]
    keys["rules"]["additionalProperties"] = False
    keys["rules"]["properties"] = {name: _rule_schema(settings) for name, settings in rules.items()}
    for_tasks = {key: {"$ref": f"#/properties/{key}"} for key in ("extends", *TaskKeys.model_fields)}
    keys["tasks"]["additionalProperties"] = {
        "type": ["object", "null"],
        "additionalProperties": False,
        "properties": for_tasks,
    }
    return {"$schema": _Generator.schema_dialect, **schema}


def _rule_schema(model: type[RuleSettings]) -> dict[str, Any]:
    severity = {"$ref": "#/$defs/Severity"}
    settings = model.model_json_schema(schema_generator=_Generator)
    keys = settings["properties"] | {"severity": severity}
    return {"anyOf": [severity, {"type": "object", "additionalProperties": False, "properties": keys}]}
