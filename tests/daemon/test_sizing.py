import pytest

from observer.daemon.sizing import sizes_for
from observer.errors import ObserverError

MIB, GIB = 1 << 20, 1 << 30


@pytest.mark.parametrize(
    ("cores", "memory", "workers", "ring_mib", "queue_mib"),
    [
        (1, 4 * GIB, 1, 16, 256),
        (8, 8 * GIB, 2, 16, 256),
        (32, 64 * GIB, 8, 64, 512),
        (128, 512 * GIB, 32, 256, 1024),
        (8, 512 * GIB, 2, 16, 2048),
        (128, GIB, 3, 32, 32),
    ],
)
def test_workers_and_buffers_grow_with_the_host(cores, memory, workers, ring_mib, queue_mib):
    sizes = sizes_for(cores, memory, 1 << 20, None)
    assert (sizes.workers, sizes.ring_bytes, sizes.queue_bytes) == (workers, ring_mib * MIB, queue_mib * MIB)


def test_the_limit_on_open_files_bounds_the_sandboxes():
    assert sizes_for(2, GIB, 1024, 1).most_sandboxes == 333
    with pytest.raises(ObserverError, match="64 open files is too low"):
        sizes_for(2, GIB, 64, 1)
