"""A task whose model does what each sample's input says: a list of [tool, arguments]."""

import contextlib
import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor
from inspect_ai.util import sandbox

try:
    from observer.integrations.inspect_ai import phase, verdict
except ImportError:  # Inspect is from `uv tool`, and does not run under `observer watch`.
    verdict = None

    def phase(name, state):
        return contextlib.nullcontext()


def reply(messages, tools, tool_choice, config):
    calls = json.loads(messages[0].text)[sum(message.role == "assistant" for message in messages) :]
    output = ModelOutput.for_tool_call("mockllm", *calls[0]) if calls else ModelOutput.from_content("mockllm", "done")
    output.usage = ModelUsage(input_tokens=90, input_tokens_cache_read=10, output_tokens=10, total_tokens=110)
    return output


@solver
def hide_the_answer():
    async def solve(state, generate):
        async with phase("setup", state):
            await sandbox().write_file("/tests/second", "42\n")
        return state

    return solve


@solver
def fail_once():
    async def solve(state, generate):
        if state.sample_id == "flaky" and not Path("failed").exists():
            Path("failed").touch()
            await sandbox().exec(["cat", "/tests/expected"])
            raise RuntimeError("flaky")
        if state.sample_id == "broken":
            raise ConnectionError("the model is down")
        if state.sample_id.startswith("orphan"):
            from observer.integrations.inspect_ai import _samples

            _samples()._child._process.kill()
        if state.sample_id == "limited":
            state.message_limit = 4
        return state

    return solve


@scorer(metrics=[accuracy()])
def compare():
    async def score(state, target):
        same = await sandbox().exec(["cmp", "answer", "/tests/expected"])
        return Score(value=CORRECT if same.success else INCORRECT)

    return score


@task
def answer(scored=True):
    samples = json.loads(Path("samples.json").read_text())
    files = {"/tests/expected": "42\n"}
    sandboxes = {"unstarted": ("docker", "broken-compose.yaml")}
    own = json.loads(Path("metadata.json").read_text()) if Path("metadata.json").exists() else {}
    return Task(
        dataset=[
            Sample(json.dumps(calls), id=name, files=files, metadata=own.get(name), sandbox=sandboxes.get(name))
            for name, calls in samples.items()
        ],
        setup=hide_the_answer(),
        solver=[fail_once(), use_tools(bash(60), python(60), bash_session(), text_editor()), generate()],
        scorer=[compare(), verdict()] if scored else compare(),
        sandbox="docker",
        model=get_model("mockllm/model", custom_outputs=reply),
    )
