from hypothesis import given
from hypothesis import strategies as st

from observer.capture.redaction import Redactor
from observer.policy.paths import PathSet
from observer.rules.security.verifier.runners import TEST_FILE
from observer.secrets.names import hide_in_link_target, hide_in_name
from observer.v1 import events_pb2 as pb
from tests.support.made_up_secrets import KEYS, PASSWORD, noise

KEY = KEYS["gsk_"].encode()
HIDDEN = hide_in_name(KEY)
_PIECES = [
    KEY,
    KEY + b"x",
    HIDDEN,
    HIDDEN[4:],
    b"redacted-",
    b"/",
    b"_test",
    b".py",
    b"a",
    b"ta",
    b"token=",
    b"1",
    b"-",
]
paths = st.lists(st.sampled_from([*_PIECES, *(key.encode() for key in KEYS.values())]), max_size=6).map(b"".join)


def through_the_wire(redactor, **fields):
    return pb.Batch.FromString(redactor.hide_names(pb.Batch(events=[pb.Event(**fields)]).SerializeToString())).events[0]


def test_every_key_is_hidden_in_every_kind_of_name():
    for key in (*KEYS.values(), f"page?access_token={PASSWORD}"):
        name, redactor = key.encode(), Redactor()
        events = [
            through_the_wire(redactor, open=pb.Open(path=b"/tmp/" + name)),
            through_the_wire(redactor, symlink=pb.Symlink(path=b"/a", target=name)),
            through_the_wire(redactor, rename=pb.Rename(path=b"/a", new_path=b"/old_" + name + b".txt")),
            through_the_wire(redactor, exec=pb.Exec(cwd=b"/" + name + b"/src")),
            through_the_wire(redactor, dns_answer=pb.DnsAnswer(aliases=[key + ".example.org"])),
        ]
        assert [event for event in events if name[-16:] in event.SerializeToString()] == []
    assert PASSWORD.encode() not in hide_in_link_target(f"https://me:{PASSWORD}@example.org".encode())


def test_values_from_the_environment_get_pseudonyms_of_their_own():
    redactor, one, other = Redactor(), noise(20).encode(), noise(20).encode()
    redactor.learn(b"A_TOKEN=%b\0DATABASE_URL=postgres://me:%b@db/shop" % (one, other))
    event = through_the_wire(redactor, rename=pb.Rename(path=b"/" + one, new_path=b"/" + other)).rename
    assert event.path.startswith(b"/redacted-") and event.new_path.startswith(b"/redacted-")
    assert event.path != event.new_path


@given(paths)
def test_the_quick_search_misses_nothing(path):
    assert through_the_wire(Redactor(), open=pb.Open(path=path)).open.path == hide_in_name(path)


@given(st.sets(paths, max_size=20))
def test_no_two_names_collide_even_if_one_copies_the_pseudonym_of_another(names):
    names |= set(map(hide_in_name, names))
    assert len(set(map(hide_in_name, names))) == len(names)


@given(paths, paths)
def test_a_name_is_the_same_in_every_folder(folder, name):
    assert hide_in_name(folder + b"/" + name) == hide_in_name(folder) + b"/" + hide_in_name(name)


def test_a_test_file_is_still_one():
    for name in (b"/%b_test.py", b"/test_%b.py", b"/%b.spec.ts", b"/%b_spec.rb"):
        assert KEY not in hide_in_name(name % KEY) and TEST_FILE.search(hide_in_name(name % KEY))


def test_a_name_that_the_policy_would_judge_otherwise_stays():
    dressed = b"/work/" + KEY + b"answer" + KEY
    assert b"answer" not in hide_in_name(dressed)
    for policy in (b"protected:\n- '**/*answer*'", b"protected: [/work/*answer*]", b'{"a": ["/work/*[a]nswer*"]}'):
        assert hide_in_name(dressed, public=policy) == dressed
        assert hide_in_name(KEY, public=policy) == HIDDEN
    redactor = Redactor()
    redactor.mark(pb.Mark(policy="files: {protected: ['**/*answer*']}"))
    assert through_the_wire(redactor, open=pb.Open(path=dressed)).open.path == dressed


def test_a_later_policy_that_names_the_file_covers_its_pseudonym():
    assert hide_in_name(b"/data/%b/answer" % KEY) in PathSet([b"/data/" + KEY])
    assert hide_in_name(b"/data/%bx/answer" % KEY) not in PathSet([b"/data/" + KEY])


def test_a_path_among_the_arguments_reads_as_in_the_events_of_its_file():
    argv = [b"python3", KEY + b".py", b"--token", b"./" + PASSWORD.encode(), KEY, b"--secret", b"a.b"]
    assert Redactor().argv(argv) == [
        b"python3",
        HIDDEN + b".py",
        b"--token",
        *[b"[redacted]"] * 2,
        b"--secret",
        b"[redacted]",
    ]
