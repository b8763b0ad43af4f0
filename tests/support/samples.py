"""Built samples, for the processes of a `Story`."""

import hashlib

from observer.v1 import events_pb2 as pb


def pipe(fd, inode, **mode):
    return pb.Descriptor(fd=fd, type=pb.FILE_TYPE_PIPE, inode=inode, **mode)


def socket(port=0, fd=3):
    return pb.Descriptor(fd=fd, type=pb.FILE_TYPE_SOCKET, inode=9000 + fd, port=port, read=True)


def terminal(origin=b"/dev/pts/0"):
    return pb.Descriptor(fd=0, type=pb.FILE_TYPE_TERMINAL, origin=origin, inode=3, read=True)


def holds(process, *descriptors, count=3, origin=b"/dev/ptmx"):
    groups = [pb.Descriptors.Group(type=pb.FILE_TYPE_TERMINAL, count=count, origin=origin)]
    return process.emit("descriptors", cause="CAUSE_SAMPLE", count=count, groups=groups, held=descriptors)


def waits(process, *descriptors, call="read", **fields):
    return process.emit("process_sample", state="STATE_SLEEPING", blocked_in=call, waits_for=descriptors, **fields)


def streams(process, *activities):
    """Each activity is one of "read", "wrote", "end_of_input" and "broken"."""
    for activity in activities:
        process.emit("stream", fd=int(activity in ("wrote", "broken")), activity=f"ACTIVITY_{activity.upper()}")
    return process


def left_by_a_step(run, command):
    """A background process whose step has finished."""
    shell = run.step("bash -c start")
    child = shell.spawn(command)
    shell.exit()
    return child.emit("reparent", parent=run.init.number if run.init else 0)


def tear_down(run, *others):
    """As `docker rm --force` does."""
    run.emit("signal", signal=9, target=run.init.number, explicit=True)
    for process in (run.init, *others):
        process.exit(signal=9)
    return run.end()


def in_tmux(run):
    """The shell of a tmux that setup started. The run is then in the agent's phase."""
    client = run.mark("setup").step("tmux new -d")
    server = client.fork().emit("listen", path="/tmp/tmux-0/default", protocol=pb.PROTOCOL_UNIX)
    client.exit()
    shell = server.spawn("bash --login")
    shell.server = server
    run.mark("agent")
    return shell


def capture(run, path, data, version="FINAL"):
    """As --capture-files does."""
    sha = hashlib.sha256(data).hexdigest()
    kept = {"omitted": "OMITTED_NOT_WANTED"} if version == "GIVEN" else {"data": data}
    run.emit("file_content", path=path, version=f"VERSION_{version}", sha256=sha, size_bytes=len(data), **kept)
