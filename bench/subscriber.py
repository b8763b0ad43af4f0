"""A subscriber to every event: `python -m bench.subscriber SOCKET`. It says "ready", and at the end what it saw."""

import json
import statistics
import sys
import time
from contextlib import suppress

from observer.client import Client
from observer.errors import ObserverError


def main(socket: str) -> None:
    events = 0
    delays: list[int] = []
    with Client(socket) as client, suppress(ObserverError), client.subscribe() as updates:
        print("ready", flush=True)
        for update in updates:
            now = time.time_ns()
            events += len(update.events)
            if len(delays) < 100_000:
                delays += [now - event.time_ns for event in update.events if event.HasField("open")]
    p99 = statistics.quantiles(delays, n=100)[-1] / 1e9 if len(delays) > 1 else None
    print(json.dumps({"events": events, "p99": p99}))


if __name__ == "__main__":
    main(sys.argv[1])
