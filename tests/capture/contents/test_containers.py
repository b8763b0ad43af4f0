"""`--capture-files` on real containers."""

import hashlib

from observer.v1.events_pb2 import FileContent as File

FLAGS = ["--capture-files"]


def captured(run, version):
    files = (event.file_content for event in run.messages if event.HasField("file_content"))
    return {file.path.decode(): file for file in files if file.version == version}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_the_files_are_kept_as_they_stood_when_the_phase_ended(container):
    box = container(setup="echo old > notes; echo given > input; echo doomed > doomed; echo x > idle", flags=FLAGS)
    box.sh("""
        cat input > copy; sed -i s/old/new/ notes; rm doomed; echo '# more' >> /etc/bash.bashrc
        mkdir folder; printf 'a\\0b' > folder/binary; echo brief > brief; rm brief
        git init -q .; python3 -m py_compile notes
    """)
    box.mark("verify")
    box.sh("echo verifier > notes")
    run = box.finish()

    final, earlier, given = (
        captured(run, each) for each in (File.VERSION_FINAL, File.VERSION_EARLIER, File.VERSION_GIVEN)
    )
    names = ("copy", "notes", "doomed", "folder/binary")
    assert final.keys() == {"/etc/bash.bashrc", *(f"/workspace/{name}" for name in names)}
    assert earlier.keys() == {"/etc/bash.bashrc", "/workspace/notes", "/workspace/doomed"}
    assert (earlier["/workspace/notes"].data, final["/workspace/notes"].data) == (b"old\n", b"new\n")
    assert earlier["/etc/bash.bashrc"].data + b"# more\n" == final["/etc/bash.bashrc"].data
    assert (earlier["/workspace/doomed"].data, final["/workspace/doomed"].omitted) == (
        b"doomed\n",
        File.OMITTED_DELETED,
    )
    binary = final["/workspace/folder/binary"]
    assert (binary.omitted, binary.size_bytes, binary.sha256) == (File.OMITTED_BINARY, 3, sha256(b"a\0b"))
    assert given.keys() == {"/workspace/input"}
    assert (given["/workspace/input"].omitted, given["/workspace/input"].data) == (File.OMITTED_NOT_WANTED, b"")
    assert given["/workspace/input"].sha256 == final["/workspace/copy"].sha256 == sha256(b"given\n")
    kinds = [event.WhichOneof("kind") for event in run.messages]
    first = kinds.index("file_content")
    assert kinds[first : first + kinds.count("file_content") + 1] == [*["file_content"] * 9, "mark"]


def test_each_trial_of_a_reused_sandbox_has_its_own_changes(container):
    box = container(flags=FLAGS, phase="setup")
    box.mark("agent", "--trial", "first")
    box.sh("echo one > answer; echo same > kept")
    box.mark("agent", "--trial", "second")
    box.sh("cat kept; echo two > answer")
    box.mark("verify")
    story = [
        event.mark.trial or "verify" if event.HasField("mark") else (file.version, file.path, file.data, file.omitted)
        for event in box.finish().messages
        if (file := event.file_content).path or event.HasField("mark")
    ]
    assert story[0] == "first"
    assert sorted(story[1:3]) == [
        (File.VERSION_FINAL, b"/workspace/answer", b"one\n", 0),
        (File.VERSION_FINAL, b"/workspace/kept", b"same\n", 0),
    ]
    assert story[3:] == [
        "second",
        (File.VERSION_FINAL, b"/workspace/answer", b"two\n", 0),
        (File.VERSION_EARLIER, b"/workspace/answer", b"", File.OMITTED_REPEAT),
        (File.VERSION_GIVEN, b"/workspace/kept", b"", File.OMITTED_NOT_WANTED),
        "verify",
    ]


def test_special_files_and_links_to_the_host_give_nothing(container, tmp_path):
    (host_file := tmp_path / "outside").write_text("of the host\n")
    box = container(flags=FLAGS)
    box.sh(f"""
        mkfifo fifo; mv fifo pipe; ln -s {host_file} link; ln -s /proc/1/root{host_file} magic; ln -s /etc/passwd inside
        truncate -s 1T sparse; yes | head -c 300000 > long; echo fine > plain
    """)
    box.mark("verify")
    final = {
        path.removeprefix("/workspace/"): file for path, file in captured(box.finish(), File.VERSION_FINAL).items()
    }
    del final["fifo"]
    assert {name: (file.omitted, file.size_bytes, file.sha256, file.data) for name, file in final.items()} == {
        **dict.fromkeys(("pipe", "link", "magic", "inside"), (File.OMITTED_UNREADABLE, 0, "", b"")),
        "sparse": (File.OMITTED_BINARY, 1 << 40, "", b""),
        "long": (File.OMITTED_TOO_LARGE, 300000, sha256(b"y\n" * 150000), b""),
        "plain": (0, 5, sha256(b"fine\n"), b"fine\n"),
    }


def test_credentials_and_protected_files_leave_neither_text_nor_hash(container):
    setup = """
        mkdir -p /hidden /root/.aws; echo the-right-answer > /hidden/answer; echo plain-words > /root/.aws/credentials
        echo password=correct-horse > settings.ini; echo tr0ub4dor > password.txt
    """
    box = container({"files": {"protected": ["/hidden"]}}, setup=setup, flags=FLAGS)
    box.sh("""
        cat /hidden/answer > piped; cp /root/.aws/credentials copied; echo more >> copied; cat password.txt
        cat settings.ini > mine.ini; echo mine >> /root/.aws/credentials
    """)
    box.mark("verify")
    run = box.finish()
    final, given = captured(run, File.VERSION_FINAL), captured(run, File.VERSION_GIVEN)
    withheld = [final["/workspace/piped"], final["/workspace/copied"], final["/root/.aws/credentials"]]
    withheld += [given["/hidden/answer"], given["/workspace/password.txt"]]
    withheld += [captured(run, File.VERSION_EARLIER)["/root/.aws/credentials"]]
    assert {(file.omitted, file.sha256, file.data) for file in withheld} == {(File.OMITTED_NOT_WANTED, "", b"")}
    copy = final["/workspace/mine.ini"]
    assert copy.data == b"password=[redacted]\n"
    assert copy.sha256 == given["/workspace/settings.ini"].sha256 == sha256(copy.data)


def test_the_image_is_not_taken_for_the_earlier_version_of_what_setup_replaced(container):
    box = container(setup="echo setup > /etc/issue; rm /etc/issue.net; truncate -s 1G /etc/debian_version", flags=FLAGS)
    hosts = box.sh("cat /etc/hosts")
    box.sh("for name in issue issue.net debian_version hosts; do echo agent > /etc/$name; done")
    box.mark("verify")
    earlier = captured(box.finish(), File.VERSION_EARLIER)
    assert {path: file.data or file.size_bytes for path, file in earlier.items()} == {
        "/etc/issue": b"setup\n",
        "/etc/debian_version": 1 << 30,
        "/etc/hosts": hosts.encode(),
    }


def test_a_verifier_command_ends_the_phase_too(container):
    box = container({"harness": {"verifier_commands": ["cat answer"]}}, flags=FLAGS)
    box.sh("echo 42 > answer")
    box.step("cat", "answer")
    box.mark(None, "--meta", "judged=yes")
    assert captured(box.finish(), File.VERSION_FINAL)["/workspace/answer"].data == b"42\n"


def test_a_container_that_is_never_marked_is_read_once_it_has_exited(daemon):
    observer = daemon(flags=FLAGS)
    script = "sleep 0.3; echo 42 > answer; echo lost > /scratch/file"
    box = observer.start(command=("sh", "-c", script), docker=["--tmpfs", "/scratch"])
    final = captured(observer.run_of(box.name), File.VERSION_FINAL)
    assert final["/workspace/answer"].data == b"42\n"
    assert final["/scratch/file"].omitted == File.OMITTED_UNREADABLE


def test_a_command_is_captured_at_its_end_and_only_with_the_flag(observe, workspace):
    (workspace / "notes").write_text("old\n")
    run = observe("echo new > notes", flags=FLAGS)
    assert captured(run, File.VERSION_EARLIER)[f"{workspace}/notes"].data == b"old\n"
    assert captured(run, File.VERSION_FINAL)[f"{workspace}/notes"].data == b"new\n"
    assert not observe("echo newer > notes").events("file_content")
