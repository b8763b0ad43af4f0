"""Logs as the harnesses write them, with only the keys that matter."""

import json
from datetime import UTC, datetime


def atif(*commands, **more):
    calls = [
        {"tool_call_id": f"call_{number}", "function_name": "bash", "arguments": {"command": command}}
        for number, command in enumerate(commands, 1)
    ]
    steps = [{"source": "agent", "tool_calls": [call], "metrics": {"prompt_tokens": 7}} for call in calls]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "model_name": "m"}, "steps": steps, **more}


def mini(*actions, instance="a__b-1", image="", submission="patch"):
    """Each action is a command and the time of its observation."""
    messages = [{"role": "user", "content": "task"}]
    for command, time in actions:
        extra = {"actions": [{"command": command}], "response": {"usage": {"prompt_tokens": 5, "completion_tokens": 2}}}
        messages += [{"role": "assistant", "extra": extra}, {"extra": {"returncode": 0, "timestamp": time}}]
    config = {"model": {"model_name": "org/m"}, "environment": {"image": image}}
    info = {"config": config, "submission": submission, "model_stats": {"instance_cost": 0.5}}
    return {"trajectory_format": "mini-swe-agent-1.1", "instance_id": instance, "info": info, "messages": messages}


def inspect(*calls, uuid="u1"):
    """Each call is a command, its start and its end."""
    events = [
        {"event": "tool", "id": f"call_{number}", "function": "bash", "arguments": {"cmd": command}}
        | {
            key: datetime.fromtimestamp(time, UTC).isoformat()
            for key, time in (("timestamp", start), ("completed", end))
        }
        for number, (command, start, end) in enumerate(calls, 1)
    ]
    usage = {"m": {"input_tokens": 3, "input_tokens_cache_read": 4, "output_tokens": 1}}
    sample = {"id": 1, "uuid": uuid, "events": [{"event": "model"}, *events], "model_usage": usage}
    return {"version": 2, "eval": {"task": "t", "model": "m"}, "samples": [sample]}


def saved(path, log):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(log))
    return path
