"""What redaction costs: on file events, on arguments, on files, and on text that is made to be slow.

python -m bench.redaction
"""

import sysconfig
import time
from pathlib import Path

from observer.capture.redaction import Redactor
from observer.secrets.names import hide_in_name
from observer.v1.events_pb2 import Batch, Event, Open

HOSTILE = [
    *(b"token", b"token=", b'token="a', b"token ", b"-token", b"-", b"sk-", b"eyJ", b"SG.", b"://a:", b"://", b"-u a"),
    *(
        b"\\",
        b"\\n",
        b"'",
        b"\x1b[",
        b"%3D",
        b"mysql ",
        b"mysql -p ",
        b"htpasswd -b ",
        b"<token>",
        b"token: |\n ",
        b" ",
    ),
    *(b"-----BEGIN " + b"PRIVATE KEY-----", b"echo a|sudo ", b"cookie: a; b=", b"\0-token", b"hooks.", b"login a "),
    *(b"redacted-", b"key=-a", b"zip;", b"zip -", b"token\n", b'"env(" token'),
]


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def main():
    redactor = Redactor()
    redactor.learn(b"A_TOKEN=Zm9vYmFyMTIzNDU2Nzg5MA\0B_TOKEN=cXV4cXV1eDA5ODc2NTQzMjE")
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    for folder in ("/workspace", "/task-12/disk-images"):
        events = [Event(time_ns=1 << 60, pid=7, open=Open(path=f"{folder}{path}".encode(), inode=9)) for path in files]
        wire = Batch(events=events).SerializeToString()
        redactor.hide_names(wire)
        cost = sum(seconds(redactor.hide_names, wire) for _ in range(200)) / 200 / len(events)
        print(f"a file event in {folder}: {cost * 1e6:.2f} µs")
    argv = b"gcc -O2 -Wall -pipe -Iinclude -c src/parser.c -o build/parser.o".split()
    redactor.argv(argv)
    print(f"a compiler's arguments: {sum(seconds(redactor.argv, argv) for _ in range(1000)) * 1e3:.0f} µs")
    sources = [path.read_bytes() for path in files[:60]]
    cost = sum(seconds(redactor.file, b"a.py", source) for source in sources)
    changed = sum(redactor.file(b"a.py", source) != source for source in sources)
    print(f"Python's own modules: {sum(map(len, sources)) / cost / 1e6:.1f} MB/s, {changed} of {len(sources)} changed")
    for name, function in (("text", redactor.text), ("name", hide_in_name)):
        costs = {
            piece: [seconds(function, piece * (size // len(piece))) for size in (1 << 14, 1 << 16)] for piece in HOSTILE
        }
        for piece in sorted(costs, key=lambda piece: -costs[piece][1])[:3]:
            short, long = (round(cost * 1e3) for cost in costs[piece])
            print(f"a hostile {name} of {piece!r}: {short} ms for 16 KiB, {long} ms for 64 KiB")


if __name__ == "__main__":
    main()
