import pytest

from observer.shell import CommandScanner, script_argument, takes_commands_from_input


@pytest.mark.parametrize(
    "command",
    [
        "ls -l",
        "echo 'it # is' \"a 'b\" # don't",
        "cat > a.py <<'END'\nif x:\n  print('\nEND",
        "cat <<-A; cat <<B\n\t1\n\tA\n2\nB",
        "python3 -c '\nprint(1)\n'",
        'echo "$(date\n)" `pwd\n`',
        "for f in a b\ndo\n  if [ -e $f ]; then echo done; fi\ndone",
        "case $1 in\n  a) echo (x);;\n  *) :\nesac",
        "f() {\n  echo ${x}\n}",
        "make \\\n  all &&\n  ls |\n  wc",
        "echo $((1 << 3)) <<< x",
        "echo $'it\\'s\n'",
        "(cd a\nls)",
        "echo if for {",
    ],
)
def test_a_command_is_complete_at_its_last_line_and_not_before(command):
    scanner, lines = CommandScanner(), command.encode().split(b"\n")
    assert [scanner.take_line(line) for line in lines] == [False] * (len(lines) - 1) + [True]


def test_the_programs_that_a_command_names():
    scanner = CommandScanner.of(b"A=1 make -j2 2>&1 | tee 'a b' && if true; then ./x & fi")
    assert [words[0] for words in scanner.simple_commands] == [b"make", b"tee", b"true", b"./x"]
    assert scanner.operators == [b"", b"|", b"&&", b";"]


@pytest.mark.parametrize(
    ("line", "script", "lasting"),
    [
        ("bash", None, True),
        ("-bash --rcfile x -o vi -i", None, True),
        ("sh -s one two", None, True),
        ("busybox sh", None, True),
        ("bash -e script.sh -c x", None, False),
        ("bash --login -c ls name", b"ls", False),
        ("bash -c -l ls", b"ls", False),
        ("bash -euo pipefail -c ls", b"ls", False),
    ],
)
def test_where_a_shell_takes_its_commands_from(line, script, lasting):
    argv = line.encode().split()
    assert (script_argument(argv), takes_commands_from_input(argv)) == (script, lasting)
