from observer.recording import EVENTS_FILE, POLICY_FILE, Writer
from observer.v1.events_pb2 import Batch


def write_recording(run_dir, events, policy_text):
    """Stores events that are already numbered from 1 as a new recording."""
    run_dir.mkdir(parents=True, exist_ok=True)
    (run_dir / POLICY_FILE).write_bytes(policy_text.encode())
    with open(run_dir / EVENTS_FILE, "xb") as file:
        Writer.begin(file.fileno(), policy_text).append(Batch(events=events))
