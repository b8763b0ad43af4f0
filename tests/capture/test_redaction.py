import pytest
from hypothesis import given
from hypothesis import strategies as st

from observer.capture.redaction import Redactor

S = "s3cr3tV4lu3s3cr3tV4lu3"


@pytest.mark.parametrize(
    "command",
    [
        ["curl", "-H", "Authorization: Bearer @"],
        ["curl", "-H", "authorization: @"],
        ["curl", "-H", "X-Api-Key: @"],
        ["curl", "-H", "X-Api-Key:@"],
        ["curl", "-H", "PRIVATE-TOKEN: @"],
        ["curl", "-H", "Cookie: @"],
        ["curl", "-u", "me:@", "localhost"],
        ["curl", "-d", '{"password": "@", "user": "me"}'],
        ["curl", "-d", '{"api_key":"@"}'],
        ["curl", "https://example.org/a?access_token=@&page=2"],
        ["curl", "https://example.org/a?key=@"],
        ["curl", "https://example.org/a?X-Amz-Signature=@"],
        ["curl", "-H", "Authorization: Negotiate @"],
        ["curl", "--oauth2-bearer", "@"],
        ["aws", "configure", "set", "aws_secret_access_key", "@"],
        ["env", "SECRET_KEY_BASE=@", "GITHUB_TOKEN_2=@", "rails"],
        ["docker", "login", "-u", "me", "-p", "@", "example.org"],
        ["sshpass", "-p", "@", "ssh", "-p", "22", "host"],
        ["mysql", "-u", "root", "-p@", "shop"],
        ["sh", "-c", "TOKEN=@ mysql -p@ shop; sshpass -p @ ssh host"],
        ["python3", "-c", 'import os; os.environ["SERVICE_API_KEY"] = "@"; print(1)'],
        ["python3", "-c", "os.environ.setdefault('GITHUB_TOKEN', '@'); os.putenv('DB_PASSWORD','@')"],
        ["ruby", "-e", "ENV['API_TOKEN']='@'"],
        ["tool", "--api-key=@"],
        ["tool", "--password", "@", "--verbose"],
        ["env", "AWS_SECRET_ACCESS_KEY=@", "aws"],
        ["env", "STRIPE_KEY=@", "pay"],
        ["sh", "-c", "export DB_PASS='@'; tool --token @ | tee log"],
        ["sh", "-c", 'curl -H "Authorization: token @" localhost'],
    ],
    ids=" ".join,
)
def test_a_secret_goes_and_the_rest_stays(command):
    argv = [word.replace("@", S).encode() for word in command]
    assert Redactor().argv(argv) == [word.replace("@", "[redacted]").encode() for word in command]


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        (f"https://me:{S}@example.org/x", "https://me:[redacted]@example.org/x"),
        (f"https://me:a/{S}@example.org/x", "https://me:[redacted]@example.org/x"),
        (f"curl -u me:1234-{S} host", "curl -u me:[redacted] host"),
        (f"https://{S}@example.org/x", "https://[redacted]@example.org/x"),
        (f"use sk-ant-{S} or ghp_{S}{S}.", "use [redacted] or [redacted]."),
        (f"id AKIA{'A1' * 8} eyJ{S}.eyJ{S}.{S}", "id [redacted] [redacted]"),
        (f"-----BEGIN RSA PRIVATE KEY-----\n{S}\n-----END RSA PRIVATE KEY-----\nnext", "[redacted]\nnext"),
    ],
)
def test_urls_and_known_shapes(text, redacted):
    assert Redactor().text(text.encode()) == redacted.encode()


@pytest.mark.parametrize(
    "command",
    [
        "git push ssh://git@example.org:22/repo",
        "llm --max-tokens=100 --tokenizer bpe --no-auth --verbose",
        "docker run -u 1000:1000 image",
        "psql --no-password shop",
        "git log --show-signature origin/main",
        "mysql -p shop",
        "mkdir -p build",
        "sort --key=2 /etc/passwd",
        "python -u script.py http://localhost:8000/a@b",
        "pytest tests/test_token.py::test_secret -k password",
        "sqlite3 shop.db DROP TABLE tokens",
    ],
)
def test_ordinary_commands_are_untouched(command):
    assert Redactor().argv(command.encode().split()) == command.encode().split()
    assert Redactor().text(command.encode()) == command.encode()


def test_values_of_secret_variables_are_known_anywhere_but_other_values_are_not_secrets():
    redactor = Redactor()
    redactor.learn(f"OPENAI_API_KEY={S}\0HOME=/workspace\0TOKEN_FILE=/run/a-long-path\0USE_TOKEN=true\0".encode())
    argv = [b"echo", f"x{S}y".encode(), b"/workspace", b"/run/a-long-path", b"true"]
    assert redactor.argv(argv) == [b"echo", b"x[redacted]y", *argv[2:]]


def test_a_whole_argument_is_the_value_whatever_it_holds():
    assert Redactor().argv([b"tool", b"--password=a&b c"]) == [b"tool", b"--password=[redacted]"]


def test_what_the_policy_names_is_no_secret_and_nor_is_a_tokenizer():
    redactor = Redactor(b"protected: [/srv/name-in-the-policy]")
    redactor.learn(b"MY_SECRET=name-in-the-policy\0TOKENIZER_NAME=bert-base-uncased\0")
    assert redactor.text(b"name-in-the-policy bert-base-uncased") == b"name-in-the-policy bert-base-uncased"


@given(st.lists(st.binary() | st.sampled_from([b"--token", b"-u", b"a://b:", b"@", b"password="])))
def test_argv_keeps_its_length(argv):
    assert len(Redactor().argv(argv)) == len(argv)
