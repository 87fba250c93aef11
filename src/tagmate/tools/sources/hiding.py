"""What a source never shows: files of secrets, values that look secret, and ignored files."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from tagmate.core.secrets import REDACTED

_HIDDEN = re.compile(
    r"\.(git|hg|svn|ssh|gnupg|aws|azure|kube|docker|terraform|secrets?|venv)|node_modules"
    r"|__pycache__|\.env(rc)?([._~-].*)?|id_(rsa|dsa|ecdsa|ed25519).*|ssh_host_.*_key"
    r"|[._](netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|vault[-_]token|my\.cnf|s3cfg)"
    r"|\.\w+_history|kubeconfig|g?shadow"
    r"|(.*[._-])?(secrets?|credentials?|service[-_]?account)([._-].*)?"
    r"\.(json|ya?ml|toml|ini|cfg|conf|txt|csv|xml|properties)|credentials"
    r"|.*\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|ovpn|tfvars|tfstate)(\.json)?",
    re.IGNORECASE | re.DOTALL,
)
_COPY = re.compile(r"(~|\.(bak|backup|old|orig|save))+$", re.IGNORECASE)

_WORDS = ("pass", "pwd", "secret", "token", "key", "credential", "authorization")
_ASSIGNED = re.compile(
    r"(?P<name>pass(?:word|wd|phrase)|[_.-]pass|pwd|secret|token|credentials?|authorization"
    r"|(?:api|access|secret|private|signing|auth|account|encryption|master|licen[sc]e)[_ -]?key)"
    r"""(?:_base)?["'`*\]]{0,3}[ \t]{0,40}(?::[ ]?str(?:ing)?[ ]?=|:=|=>|[:=>]|(?<= )is )"""
    r"""\*{0,2}[ \t]{0,40}(?:(?P<quote>["'`])(?P<quoted>[^\n]{0,4000}?)(?P=quote)"""
    r"""|(?:Bearer |Basic )?(?P<bare>[^\s"'`<]{6,4000}))""",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"\$\{.*\}|\$[A-Z_]+|\{.*\}|<.*>|%\(?\w*\)?s|\W*|\[redacted\].*")
# An unquoted value that is an expression or a word, as in `token = self.next_token()`.
_CODE = re.compile(r"[(\[{*&]*(?:[A-Za-z_]+\d?(?:[.(\[].*)?|[A-Za-z_-]+)[,;:)\]}]*")
_SETTING = re.compile(r"[ \t-]*+(?:export )?[\w.-]*")
_LINE_END = re.compile(r"\s*+(?:[#;]|$)")
# Each shape comes with text that it must contain, since `in` is far quicker than a search.
_SHAPES = (
    ("://", r"://[^\s:/@]{0,200}:(?P<value>(?!\$\{)[^\s/]{1,400})@"),
    ("eyJ", r"(?<![\w-])(?P<value>eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,})"),
    ("_live_", r"(?P<value>[sr]k_live_\w{16,})"),
    ("glpat-", r"(?P<value>glpat-[\w-]{20,})"),
    ("npm_", r"(?P<value>npm_[A-Za-z0-9]{36})"),
    ("hf_", r"(?P<value>hf_[A-Za-z]{34})"),
    ("SG.", r"(?P<value>SG\.[\w-]{22}\.[\w-]{43})"),
    # A line out of the middle of a key, as an excerpt may have it.
    ("", r"\n[ \t]*+(?=[a-z\d+/]*+[A-Z])(?P<value>[A-Za-z\d+/]{60,}+=*)(?=\n|\Z)"),
)
_KEY = re.compile(r"(?<=PRIVATE KEY-----)(?:[\w\s+/=\\:,>#\"']|-(?!-))++(?=-----END|\Z)", re.ASCII)


def is_hidden(name: str) -> bool:
    """A name that can't be shown on one line is hidden too."""
    return not name.replace("\u202f", "").isprintable() or bool(
        _HIDDEN.fullmatch(_COPY.sub("", name))
    )


def without_secrets(text: str, clean: Callable[[str], str]) -> str:
    """Lines keep their numbers."""
    text = "\n" + text.replace("\r\n", "\n")  # So that the first line is like the others.
    if "PRIVATE KEY" in text:
        text = _KEY.sub(lambda key: REDACTED + "\n" * key[0].count("\n"), text)
    for hint, shape in _SHAPES:
        if hint in text:
            text = re.sub(shape, lambda found: _blank(found, "value"), text)
    lines = text.split("\n")
    for number, line in enumerate(text.lower().split("\n")):
        if any(map(line.__contains__, _WORDS)):
            lines[number] = _ASSIGNED.sub(_assigned, lines[number])
    return clean("\n".join(lines[1:]))


def _assigned(found: re.Match[str]) -> str:
    group = "quoted" if found["quote"] else "bare"
    value, password = found[group], "pass" in found["name"].lower()
    if _REFERENCE.fullmatch(value) or (len(value) < 8 and not password):
        return found[0]
    if group == "bare" and _CODE.fullmatch(value):
        # `password: sunshine` on a line of its own is a setting; `password = typed` is code.
        line = found.string
        setting = (
            found.start() < 400  # So that a very long line is not read again for each match.
            and _LINE_END.match(line, found.end())
            and _SETTING.fullmatch(line, 0, found.start())
            and value.replace("-", "").isalnum()
            and " = " not in found[0]
        )
        if not (setting and (password or len(value) >= 16)):
            return found[0]
    return _blank(found, group)


def _blank(found: re.Match[str], group: str) -> str:
    start, end = found.span(group)
    return found.string[found.start() : start] + REDACTED + found.string[end : found.end()]


class Rule(NamedTuple):
    base: int  # How much of a path names the folder that the rule's file is in.
    regex: re.Pattern[str]
    ignores: bool
    folders_only: bool


def parse_rules(lines: Iterable[str], folder: str) -> tuple[Rule, ...]:
    """The lines of the ignore file in `folder`, which is empty or ends with a slash."""
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    rules = []
    for line in lines:
        folders_only = line.rstrip().endswith("/")
        line = line.rstrip()[:-1] if folders_only else line
        if len(re.findall(r"(?<!\*)\*(?!\*)", line)) > 4 or line.count("**") > 3:
            # Matching that many wildcards can take for ever, so it is widened, never narrowed.
            line = "" if line.startswith("!") else line[: line.index("*")] + "*"
        with suppress(ValueError, re.error):  # Git passes over a malformed line too.
            pattern = GitIgnoreSpecPattern(line)
            if pattern.regex:
                rules.append(Rule(len(folder), pattern.regex, bool(pattern.include), folders_only))
    return tuple(rules)


def is_ignored(rules: tuple[Rule, ...], path: str, is_folder: bool) -> bool:
    """As in git, the last rule that matches the path itself decides."""
    for base, regex, ignores, folders_only in reversed(rules):
        found = regex.search(path[base:]) if is_folder or not folders_only else None
        if found and not found.lastindex:  # The group marks a match of a folder above it.
            return ignores
    return False
