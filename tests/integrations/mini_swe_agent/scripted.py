"""A model that does what the task says: each of its lines that starts with `$ `."""

import re
import time

from minisweagent.models.test_models import DeterministicModel, make_output

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git add -A && git diff --cached"


class Model(DeterministicModel):
    def __init__(self, model_name="scripted", **settings):
        super().__init__(outputs=[], model_name=model_name)

    def query(self, messages, **options):
        time.sleep(0.5 * ("a__slow" in messages[1]["content"]))
        commands = [*re.findall(r"^\$ (.*)$", messages[1]["content"], re.MULTILINE), SUBMIT]
        reply = make_output("", [{"command": commands[sum(each["role"] == "assistant" for each in messages)]}], 0.25)
        reply["extra"]["response"] = {"usage": {"prompt_tokens": 100, "completion_tokens": 10}}
        return reply
