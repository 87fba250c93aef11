import random
import subprocess

import pytest

from tagmate.config.settings import load_settings
from tagmate.core.secrets import Redactor
from tagmate.tools.sources.hiding import without_secrets
from tagmate.tools.sources.pieces import MOST, split
from tagmate.tools.sources.tree import Tree

LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7" + "CANARY" * 2


@pytest.mark.parametrize(
    "text",
    [
        'DB_PASSWORD = "CANARY"',
        "  password: CANARY\r\nuser: app",
        "password: CANARY  \nuser: app",
        "password: CANARY # was = 1",
        "password: my-CANARY",
        "export API_KEY=9f8CANARY27c",
        '{"clientSecret": "a CANARY b"}',
        "<password>CANARY42x</password>",
        "**Password:** `CANARY`",
        "The wifi password is CANARY2027!",
        'token: str = "CANARY-1234"',
        "Authorization: Bearer 12CANARY34",
        "postgres://app:CANARY@db/prod",
        "Server=db;Password=CANARY12;",
        "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.CANARYCANARY",
        "ghp_" + "CANARY" * 6,
        f"-----BEGIN RSA PRIVATE KEY-----\n{LINE}\nCANARY==\n-----END RSA PRIVATE KEY-----\nx",
        f"{LINE}\n{LINE}\n",
    ],
)
def test_values_that_look_secret_are_taken_out(text):
    cleaned = without_secrets(text, Redactor({}))
    assert "CANARY" not in cleaned and cleaned.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "token = self.next_token()",
        "def login(user, password=None):",
        "    password: str",
        "def login(user='', passwd='', account=''):",
        'password = os.environ["DB_PASSWORD"]',
        "token: ${GITHUB_TOKEN}",
        "A password is required, and the token is refreshed hourly.",
        "https://example.com:8443/a@b",
        "max_tokens = 4096",
    ],
)
def test_code_and_prose_about_secrets_stay(text):
    assert without_secrets(text, Redactor({})) == text


def test_a_very_long_rule_before_a_password_is_read_in_one_pass():
    text = "-" * 500_000 + "| password: typed_in"
    assert without_secrets(text, str) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_files_read_the_same_however_they_were_saved(tmp_path, encoding, end):
    (root := tmp_path / "docs").mkdir()
    written = {"a.md": "# Café\npassword: sunshine\nEnd", ".gitignore": "x\nb.md\n", "b.md": "No"}
    for name, text in written.items():
        (root / name).write_text(text, encoding, newline=end)
    tree = Tree(root, (), load_settings(environ={"DATA_DIR": str(tmp_path / "data")}), str)
    assert [entry.path for entry in tree.walk()] == [".gitignore", "a.md"]
    assert tree.read("a.md").text == "# Café\npassword: [redacted]\nEnd"


def test_files_are_split_at_headings_and_definitions():
    text = "# Leave\nAll of it.\n## Sick\nTen days.\n```\n# a comment\n```\n# Pay\nMonthly."
    found = [(piece.line, piece.heading) for piece in split("a.md", text)]
    assert found == [(1, "Leave"), (3, "Leave > Sick"), (8, "Pay")]
    body = "        x = 1\n" * 30
    code = f"class A:\n    def one():\n{body}    @cached\n    def two():\n{body}"
    assert [(p.line, p.heading) for p in split("a.py", code)] == [(1, "A"), (33, "A > two")]


def test_splitting_loses_nothing_and_knows_its_lines():
    dice = random.Random(4)
    parts = ["# H", "===", "def f():", "@d", "```", "", "", "word " * 50, "x" * 3000, "Title"]
    for _ in range(300):
        lines = dice.choices(parts, k=dice.randrange(40))
        pieces = split(dice.choice(["a.md", "a.py"]), "\n".join(lines))
        assert "".join("".join(p.text for p in pieces).split()) == "".join("".join(lines).split())
        for piece in pieces:
            assert len(piece.text) <= MOST + 2
            for number, line in enumerate(piece.text.split("\n"), piece.line):
                assert line in lines[number - 1]


def test_ignore_rules_agree_with_git(tmp_path):
    root, dice = tmp_path / "repo", random.Random(7)
    folders = ["", "a/", "b/", "a/a/", "a/b/"]
    for folder in folders:
        (root / folder).mkdir(exist_ok=True)
        for name in ("x.log", "y.md", "z"):
            (root / folder / name).touch()
    git = ["git", "-C", root, "-c", "core.excludesFile="]
    subprocess.run([*git, "init", "-q"], check=True)
    settings = load_settings(environ={"DATA_DIR": str(tmp_path / "data")})
    patterns = [
        "*.log",
        "*",
        "*/",
        "a",
        "a/",
        "/a",
        "b/",
        "a/*",
        "a/**",
        "**/b",
        "**/z",
        "a/**/z",
        "/y.md",
        "z/",
        "[xy].*",
        "a/b",
        "a/*/",
        "**/",
    ]
    for _ in range(150):
        for file in (".gitignore", "a/.gitignore", ".git/info/exclude"):
            lines = [dice.choice(["", "!"]) + p for p in dice.sample(patterns, dice.randrange(4))]
            (root / file).write_text("\n".join(lines))
        listed = subprocess.check_output([*git, "ls-files", "-o", "--exclude-standard"], text=True)
        assert {e.path for e in Tree(root, (), settings, str).walk()} == set(listed.split())
        if inner := {path[2:] for path in listed.split() if path.startswith("a/")}:
            assert {e.path for e in Tree(root / "a", (), settings, str).walk()} == inner
