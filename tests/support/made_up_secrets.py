"""Made-up secrets and harmless look-alikes, model-labelled. Keys are put together here, so that none is committed."""

import json
import random
import shlex
import string
from urllib.parse import quote

_random = random.Random(0)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=length))


def _hex(length):
    return noise(length, "0123456789abcdef")


KEYS = {
    prefix: prefix + rest
    for prefix, rest in {
        "sk-proj-": f"{noise(74)}T3Bl{'bkFJ'}{noise(74)}",
        "sk-ant-api03-": noise(93) + "AA",
        "sk-or-v1-": _hex(64),
        "sk_live_": noise(24),
        "rk_live_": noise(99),
        "whsec_": noise(32),
        "gsk_": noise(52),
        "xai-": noise(80),
        "pplx-": noise(48),
        "r8_": noise(37),
        "nvapi-": noise(64),
        "hf_": noise(34, string.ascii_letters),
        "ghp_": noise(36),
        "github_pat_": f"{noise(22)}_{noise(59)}",
        "glpat-": noise(20),
        "npm_": noise(36),
        "dckr_pat_": noise(27),
        "xoxb-": f"{noise(12, string.digits)}-{noise(12, string.digits)}-{noise(24)}",
        "AKIA": noise(16, string.ascii_uppercase + "234567"),
        "AIza": noise(35),
        "GOCSPX-": noise(28),
        "dop_v1_": _hex(64),
        "dapi": _hex(32),
        "hvs.": noise(95),
        "SG.": f"{noise(22)}.{noise(43)}",
        "eyJ": f"{noise(30)}.eyJ{noise(60)}.{noise(43)}",
    }.items()
}
PASSWORD = noise(18)

# In each, § is a password of no known shape.
COMMANDS = [
    "MYSQL_PWD=§ mysql shop",
    "PGPASSWORD=§ psql shop",
    "export SSHPASS='§'",
    'export SERVICE_API_KEY="§"',
    "REDISCLI_AUTH=§ redis-cli ping",
    "mysql -h db -u root -p§ shop",
    "redis-cli -h cache -a § ping",
    "/usr/bin/valkey-cli --pass § ping",
    "mongosh -u me -p § shop",
    "openssl rsa -in key.pem -passin pass:§",
    "openssl enc -aes-256-cbc -k § -in notes",
    "openssl pkcs12 -export -passout pass:§",
    "keytool -list -storepass §",
    "ssh-keygen -t ed25519 -N § -f key",
    "sshpass -p § ssh -p 22 host",
    "ldapsearch -x -w § uid=me",
    "sqlcmd -S db -U sa -P §",
    "unzip -P § notes.zip",
    "7z x -p§ notes.7z",
    "smbclient //host/share -U me%§",
    "htpasswd -bc users me §",
    "az login -u me -p §",
    "gpg --batch --passphrase § notes",
    "npm config set //example.org/:_authToken §",
    "curl -u me:§ https://example.org",
    "curl -H 'Authorization: Bearer §' https://example.org",
    "curl -H 'X-Api-Key: §' https://example.org",
    "curl 'https://example.org/a?access_token=§&page=2'",
    "git clone https://me:§@example.org/repo",
    "curl https://hooks.slack.com/services/T0AAAAAAAAA/B0AAAAAAAAA/§abcdef",
    "curl https://discord.com/api/webhooks/123456789012345678/§",
    "curl https://api.telegram.org/bot123456789:§/getMe",
    "curl https://team.webhook.office.com/webhookb2/§",
    "psql -c \"ALTER USER me WITH PASSWORD '§'\"",
    "mysql -e \"CREATE USER me IDENTIFIED BY '§'\"",
]
TEXTS = [
    "echo § | docker login -u me --password-stdin",
    "echo '§' | sudo -S true",
    'os.environ["X_API_KEY"] = "§"',
    "process.env.API_TOKEN = '§';",
    'client = Client(api_key="§")',
    'api_key: str = "§"',
    'password := "§"',
    "'password' => '§',",
    '{"auths": {"example.org": {"auth": "§"}}}',
    '{"client_secret": "§", "user": "me"}',
    "database:\n  password: §\n  port: 5432",
    "token: |\n  §\nnext: 1",
    "- name: DB_PASSWORD\n  value: §",
    "[default]\naws_secret_access_key    = §",
    "<password>§</password>",
    "ENV API_TOKEN §",
    "machine example.org login me password §",
    "requirepass §",
    "Server=db;Uid=me;Pwd=§;",
    "AccountName=me;AccountKey=§;",
    "-----BEGIN RSA " + "PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n§\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN PGP " + "PRIVATE KEY BLOCK-----\n\n§\n-----END PGP PRIVATE KEY BLOCK-----",
]
HARMLESS = [
    "git checkout " + _hex(40),
    "docker pull example.org/image@sha256:" + _hex(64),
    f'"integrity": "sha512-{noise(86)}=="',
    f'{{"id": "call_{noise(24)}", "input_tokens": 1200}}',
    f"ls /tmp/task-{_hex(32)} /var/disk-{_hex(24)}",
    "pip install sk-learn-pipeline-helpers-extra",
    "from hub import hf_download_with_retries_and_backoff_enabled",
    "def test_task_test_configuration(): pass",
    "llm --max-tokens=100 --tokenizer bpe --no-auth",
    "export API_TOKEN=$CI_TOKEN",
    'curl -H "Authorization: Bearer ${TOKEN}" https://example.org',
    "token: ${{ secrets.DEPLOY_TOKEN }}",
    "api_key: <your key here>",
    '{"password": null, "use_token": true, "secret": ""}',
    'password = input("Password: ")',
    'token = os.environ["TOKEN"]',
    'print("password: ", hidden, "end")',
    "if token == expected: pass",
    "PWD=/workspace OLDPWD=/ make",
    "mkdir -p build; cp -a src build; ssh -p 22 host",
    "redis-cli ping; ls -a src",
    "openssl rsa -passin env:KEY_PASS -in key.pem",
    "openssl x509 -in cert.pem -noout",
    "unzip -p notes.zip notes",
    "mysql -p shop",
    "sshpass -e ssh -p 22 host",
    "docker run -u 1000:1000 -p 80:80 image",
    "git push ssh://git@example.org:22/repo",
    "cat /etc/passwd; sort --key=2 table",
    "pytest tests/test_token.py::test_secret -k password",
    "The bearer certificate is checked, and the password is never shown.",
    f"-----BEGIN PUBLIC KEY-----\n{noise(64)}\n-----END PUBLIC KEY-----",
]

# The ways in which a text reaches a recording.
WRAPPINGS = {
    "plain": lambda text: text,
    "coloured": lambda text: "\x1b[1;32m" + text.replace("=", "\x1b[0m=\x1b[K", 1) + "\x1b[0m",
    "in JSON": lambda text: json.dumps({"output": f"first line\n{text}\nlast line"}),
    "coloured, in JSON in JSON": lambda text: json.dumps([json.dumps(f"first\n\x1b[31m{text}\x1b[0m\n")]),
    "in nested shells": lambda text: "ssh host " + shlex.quote("sh -c " + shlex.quote(text)),
    "in double quotes": lambda text: 'bash -c "' + text.replace('"', '\\"') + '"',
}


def in_a_url(text):
    return "https://example.org/login?next=" + quote(text, safe="")


def secret_texts():
    """Each text, with the part of it that must not be stored."""
    yield from ((f"{key} was used", key[-16:]) for key in KEYS.values())
    yield from ((text.replace("§", PASSWORD), PASSWORD) for text in (*COMMANDS, *TEXTS))
