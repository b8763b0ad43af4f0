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


def mini(*actions, instance="a__b-1", image="", submission="patch", status="Submitted"):
    """Each action is a command and the time of its observation."""
    messages = [{"role": "user", "content": "task"}]
    for command, time in actions:
        extra = {"actions": [{"command": command}], "response": {"usage": {"prompt_tokens": 5, "completion_tokens": 2}}}
        messages += [{"role": "assistant", "extra": extra}, {"extra": {"returncode": 0, "timestamp": time}}]
    config = {"model": {"model_name": "org/m"}, "environment": {"image": image}}
    info = {"config": config, "submission": submission, "exit_status": status, "model_stats": {"instance_cost": 0.5}}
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


def stamp(time):
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


def claude_code(*calls, session="s1"):
    """The entries of a stored session. Each call is a command, its start and its end."""
    entries = [{"type": "file-history-snapshot", "snapshot": {}}]
    for command, start, end in calls:
        usage = {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 1}
        reply = {"id": f"msg_{start}", "model": "m", "usage": usage}
        use = {"type": "tool_use", "id": f"toolu_{start}", "name": "Bash", "input": {"command": command, "timeout": 5}}
        messages = [
            ("assistant", start, reply | {"content": [{"type": "text", "text": "Next."}]}),
            ("assistant", start, reply | {"content": [use]}),
            ("user", end, {"content": [{"type": "tool_result", "tool_use_id": use["id"], "content": ""}]}),
        ]
        entries += (
            {"type": kind, "sessionId": session, "version": "2.0.1", "timestamp": stamp(time), "message": message}
            for kind, time, message in messages
        )
    return entries


def codex(*calls):
    """The entries of a stored session that began at time 1. Each call is a command and the time of its result."""
    payloads = [("session_meta", 1, {"cli_version": "0.40.0"}), ("turn_context", 1, {"model": "m"})]
    for number, (command, time) in enumerate(calls, 1):
        call = {
            "call_id": f"call_{number}",
            "name": "shell",
            "arguments": json.dumps({"command": ["sh", "-c", command]}),
        }
        total = {"total_token_usage": {"input_tokens": 7 * number, "output_tokens": number}}
        payloads += [
            ("event_msg", time, {"type": "token_count", "info": total}),
            ("response_item", time, {"type": "function_call", **call}),
            ("response_item", time, {"type": "function_call_output", "call_id": call["call_id"], "output": ""}),
        ]
    return [{"timestamp": stamp(time), "type": kind, "payload": payload} for kind, time, payload in payloads]


def swe_agent(*commands):
    stats = {"instance_cost": 0.5, "tokens_sent": 14, "tokens_received": 2}
    return {"trajectory": [{"action": command} for command in commands], "info": {"model_stats": stats}}


def as_text(log):
    """A list of entries becomes JSON Lines."""
    return "".join(f"{json.dumps(entry)}\n" for entry in log) if isinstance(log, list) else json.dumps(log)


def saved(path, log):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(as_text(log))
    return path
