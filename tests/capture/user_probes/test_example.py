from observer.capture.user_probes import toolchain
from tests.support.machine import CHECKOUT


def test_the_example_reads_a_descriptors_file_from_kernel_structs(bcc, observe, workspace):
    assert toolchain.find().matches, "Debian's kernel is newer than the guest's: empty the tests' cache"
    script = "touch -d @1000000000 by-descriptor; touch now; touch -h -d @5 ./now"
    run = observe(script, flags=["--probe", CHECKOUT / "examples/file_times.c"])
    inode = (workspace / "by-descriptor").stat().st_ino
    assert [(event["text"], event["numbers"]) for event in run.events("user_event", name="file-time")] == [
        ("by-descriptor", {"modified": 1000000000, "inode": inode}),
        ("./now", {"modified": 5, "inode": 0}),
    ]
    assert run.event("open", inode=inode)["path"] == str(workspace / "by-descriptor")
    assert run.gate == "pass"
