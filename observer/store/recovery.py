"""At start-up, indexes the folder of runs, and recovers the runs that a dead observer left open."""

import structlog

from observer.errors import ObserverError
from observer.recording import CutRecording, DamagedRecording
from observer.store import scan
from observer.store.announcements import restore_announced_runs
from observer.store.index import IndexEntry
from observer.store.layout import RunInUse, disk_errors, is_run_id
from observer.store.local import LocalRun
from observer.store.store import RunStore
from observer.store.summary import start_event
from observer.store.writer import RunWriter

log = structlog.get_logger()


def recover(store: RunStore, *, close: bool = True) -> None:
    """Indexes the folder. With `close`, the open runs get a gap and a verdict. Without it they wait for more events."""
    with disk_errors(store.path):
        if close:
            restore_announced_runs(store.root)
        names = set(filter(is_run_id, store.root.names()))
    live = {run.id for run in store.live_runs()}
    for run_id in store.index.ids() - names - live:
        store.index.forget(run_id)
    entries = {name: scan.index_run(store.root, store.path / name, store.index) for name in sorted(names)}
    for run_id, entry in entries.items():
        left_open = not entry.progress.saved and not entry.own if entry else scan.has_events(store.root, run_id)
        if left_open and run_id not in live:
            try:
                _recover_run(store, run_id, entry, close)
            except RunInUse:
                pass
            except ObserverError as error:
                log.warning("cannot recover a run", run=run_id, cause=str(error))
    store.trials.revise_outdated()


def _recover_run(store: RunStore, run_id: str, entry: IndexEntry | None, close: bool) -> None:
    path = store.path / run_id
    with disk_errors(path):
        # Runs that stay open are being delivered, so whatever is cut off will be sent again.
        discard = (CutRecording if close else DamagedRecording,)
        writer = RunWriter.resume(store.root, path, discard, trials=entry.progress.info.trials if entry else ())
    was_judged = entry is not None and entry.progress.ended
    if writer.next_seq == 1 and (was_judged or not close or entry is None):
        writer.close()  # The run's recording was deleted, or is about to be delivered afresh.
        return
    run = LocalRun(store.root, path, writer, store.publish)
    store.add_live(run)
    run.append([start_event(entry.progress.info)] if entry and writer.next_seq == 1 else [])
    if close or writer.has_ended:
        gate = run.finish("the observer died while the sandbox ran").gate
        log.warning("closed a run that an earlier observer left open", run=run_id, gate=str(gate))
    else:
        run.evict()
