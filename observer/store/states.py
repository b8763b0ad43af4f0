"""What a run's files say of its state, without opening the run."""

from observer.recording import EVENTS_FILE, VERDICT_FILE
from observer.recording.format import FILE_HEADER
from observer.recording.search import TRIALS_FOLDER
from observer.store.files import DELIVERED_FILE, SUMMARY_FILE
from observer.store.folder import Folder


def is_run_id(name: str) -> bool:
    is_component = name.isprintable() and "/" not in name and 0 < len(name.encode()) <= 200
    return is_component and not name.startswith(".") and name != TRIALS_FOLDER


def has_events(root: Folder, run_id: str) -> bool:
    status = root.stat(f"{run_id}/{EVENTS_FILE}")
    return status is not None and status.st_size > FILE_HEADER.size


def judged_at(root: Folder, run_id: str) -> float | None:
    status = root.stat(f"{run_id}/{VERDICT_FILE}")
    # A loss of power can leave it empty.
    return status.st_mtime if status and status.st_size else None


def is_finished(root: Folder, run_id: str) -> bool:
    return judged_at(root, run_id) is not None and root.stat(f"{run_id}/{SUMMARY_FILE}") is not None


def is_left_open(root: Folder, run_id: str) -> bool:
    return is_run_id(run_id) and not is_finished(root, run_id) and has_events(root, run_id)


def is_delivered(root: Folder, run_id: str) -> bool:
    try:
        with root.open_folder(run_id) as folder:
            events = folder.stat(EVENTS_FILE)
            return events is None or int(folder.read(DELIVERED_FILE)) == events.st_size
    except (OSError, ValueError):
        return False
