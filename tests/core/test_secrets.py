import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.core.secrets import Redactor

# Put together here, so that no scanner takes this file for a leak.
NOISE = "aB3dE6gH9k" * 10
KEY_BODY = f"{NOISE[:64]}\n{NOISE[:64]}\nQk=="
TOKENS = [
    "xoxb-" + "1234567890-1234567890-" + NOISE[:24],
    "xapp-" + "1-A0123-456-" + NOISE[:40],
    "sk-ant-" + "api03-" + NOISE[:90],
    "sk-proj-" + NOISE,
    "sk-" + NOISE[:48],
    "AIza" + NOISE[:35],
    "gsk_" + NOISE[:52],
    "ghp_" + NOISE[:36],
    "github_pat_" + NOISE[:82],
    "AKIA" + NOISE[:16].upper(),
    "1234567890:AA" + NOISE[:33],
    f"MT{NOISE[:24]}.{NOISE[:6]}.{NOISE[:38]}",
    "-----BEGIN " + f"RSA PRIVATE KEY-----\n{KEY_BODY}\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN " + f"PRIVATE KEY-----\r\n{NOISE[:64]}",
]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize("token", TOKENS, ids=range(len(TOKENS)))
@pytest.mark.parametrize("before", ["", "key=", "a\n", "鍵", "\x01", "\\"])
def test_known_shapes_in_text_and_json(token, before):
    redact = Redactor({})
    assert redact(f"{before}{token}, ok") == f"{before}[redacted], ok"
    assert json.loads(redact(json.dumps([before + token]))) == [f"{before}[redacted]"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TAGMATE_TOKENS_PER_DAY", "5000"),
        ("MAX_TOKENS", "50_000_000"),
        ("OPENAI_API_KEY", "ollama"),
        ("OPENAI_API_KEY", "not-needed"),
        ("DB_PASSWORD", "password"),
        ("SSH_KEY", "/home/ann/.ssh/id_ed25519"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("DATABASE_URL", "postgres://postgres:postgres@db/app"),
        ("TEXT", "task-management-for-distributed-teams-in-2027 sk-learn xoxb-your-token"),
        ("TEXT", 'startswith("-----BEGIN ' + 'PRIVATE KEY-----") 3f2a9c1e' + "0" * 32),
    ],
)
def test_ordinary_values_stay(name, value):
    assert Redactor({name: value})(f"It is {value}.") == f"It is {value}."


def test_a_telegram_token_in_its_url():
    assert Redactor({})(f"/bot123456789:AA{NOISE[:33]}/getMe") == "/bot[redacted]/getMe"


def test_passwords_in_urls():
    redact = Redactor({"DB": "pg://app:p%40ss-w0rd@db/x", "CACHE": "redis://:q1@r?token=Zq81hhT2"})
    assert redact("pg://app:p%40ss-w0rd@db/x p@ss-w0rd") == "pg://app:[redacted]@db/x [redacted]"
    assert redact("redis://:q1@r q1 Zq81hhT2") == "redis://:[redacted]@r q1 [redacted]"


def test_secrets_learned_later():
    redact = Redactor({"CRM": "Bearer first-0ne", "AWS_SECRET_ACCESS_KEY": "/" + NOISE[:39]})
    assert redact(f"first-0ne /{NOISE[:39]}") == "first-0ne [redacted]"
    redact.watch("CRM")
    redact.watch("UNSET")
    redact.add("first-0ne-longer")
    assert redact("first-0ne first-0ne-longer") == "[redacted] [redacted]"


def test_the_start_of_a_phrase_is_withheld():
    redact = Redactor({"PASSPHRASE": "correct horse battery"})
    assert redact.withhold("It is correct horse") == "It is "
    assert redact.withhold("It is correct here") == "It is correct here"


@seeded
@given(st.text('nq7"\\/ +&é字\n', min_size=6, max_size=12), st.text('a"\\\n é', max_size=4))
def test_every_spelling_goes_and_json_stays_valid(middle, around):
    secret = f"n{middle}Z"
    redact = Redactor({"A_TOKEN": secret})
    for form in (secret, quote(secret), quote_plus(secret)):
        assert redact(f"<{form}>") == "<[redacted]>"
    for ascii_only in (True, False):
        text = json.dumps([around + secret + around, "\n" + secret[1:]], ensure_ascii=ascii_only)
        assert json.loads(redact(text))[0] == f"{around}[redacted]{around}"


@pytest.mark.parametrize("unit", ["sk-ant-", "1", "MT.", "-----BEGIN " + "PRIVATE KEY-----\n"])
def test_a_megabyte_of_near_misses(unit):
    text = unit * (1_000_000 // len(unit)) + " :AA"
    assert Redactor({})(text) == text
