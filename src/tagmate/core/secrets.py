"""Take secrets out of text before it is stored, logged, sent to a model or posted."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus, unquote

REDACTED = "[redacted]"
MIN_LENGTH = 8  # Anything shorter turns up in ordinary text.

_SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|_PASS|_PAT|_PWD)S?$"
    r"|(?:API_?KEY|TOKEN|SECRET|PASSWORD)_?\d+$|SECRET_KEY_BASE$|OTLP_HEADERS$",
    re.IGNORECASE,
)
_HARMLESS_NAME = re.compile(r"(?:PUBLIC|SORT|CACHE|PARTITION|PROJECT|HOT)_?KEY$", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"(?:[\W\d_]*+(?:nothing|none|not|no|null|ollama|lm|studio|localhost|local|empty|dummy|fake"
    r"|testing|test|example|sample|placeholder|change|replace|me|my|your|here|api|key|token|sk"
    r"|secret|password|needed|required|unused|used|anything|default|disabled|enabled|true|false"
    r"|undefined|postgres|admin|redacted|xox[bp]|xapp|ant|x))*+[\W_]*|[\d\s.,_+-]*",
    re.IGNORECASE,
)
_PATH = re.compile(r"(?:~|\.{0,2})/[\w.@ /-]*|[A-Za-z]:\\.*|[\w./-]+\.(?:pem|key|json|txt)")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{32,}=*")
_URL_LOGIN = re.compile(r"://([^\s:/]*):([^\s/]+)@")
_URL_FIELD = re.compile(r"[?&;](\w+)=([^\s&;#]+)")

# A token starts a word, or follows an escape in JSON or in a URL.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\\u[0-9a-f]{4}))"
_RANDOM = r"(?=[\w-]{0,80}[A-Z])(?=[\w-]{0,80}[a-z])"
_GAP = r"(?:[\s>]|\\++[nr])*+"
_KEY_DATA = r"(?:[A-Za-z0-9+/=]|\\/)"
_KEY_LINE = r"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
# Each shape comes with text that it must contain, since `in` is far quicker than a search.
_SHAPES = (
    ("xox", rf"{_START}(?:xoxe\.)?xox[a-z]-\d[\w-]{{15,}}"),
    ("xapp-", rf"{_START}xapp-\d-[\w-]{{15,}}"),
    ("hooks.slack", r"(?<=hooks\.slack\.com/services/)T\w{5,15}/B\w{5,15}/\w{20,}"),
    ("sk-", rf"{_START}sk-(?:(?:ant|proj|svcacct|admin)-{_RANDOM}[\w-]{{24,}})"),
    ("sk-", rf"{_START}sk-(?:or-v1-)?(?![xX]{{8}})[A-Za-z0-9]{{32,}}"),
    ("AIza", rf"{_START}AIza[\w-]{{35,}}"),
    ("GOCSPX-", r"GOCSPX-[\w-]{24,}"),
    ("ya29.", rf"{_START}ya29\.[\w.-]{{30,}}[\w-]"),
    ("gsk_", rf"{_START}gsk_[A-Za-z0-9]{{40,}}"),
    ("gh", r"gh[pousr]_(?![xX]{8})[A-Za-z0-9]{36,}"),
    ("github_pat_", r"github_pat_\w{50,}"),
    ("AKIA", rf"{_START}AKIA(?!\w{{9}}EXAMPLE)[A-Z0-9]{{16}}(?![A-Za-z0-9])"),
    ("ASIA", rf"{_START}ASIA(?=[A-Z]{{0,15}}\d)[A-Z0-9]{{16}}(?![A-Za-z0-9])"),
    (":AA", rf"(?:{_START}|(?<=bot))\d{{6,12}}:AA[\w-]{{32,}}"),
    (".", rf"[MNO][DTjz][A-Za-z0-9]{{21,26}}\.[\w-]{{6}}\.{_RANDOM}[\w-]{{27,}}"),
    (
        "PRIVATE KEY",
        rf"-----BEGIN {_KEY_LINE}"
        rf"(?:{_GAP}(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.:/-]{{0,100}}+){{0,4}}"
        rf"(?:{_GAP}{_KEY_DATA}{{16,}}+)++"
        rf"(?:(?:{_GAP}{_KEY_DATA}++){{0,2}}{_GAP}-----END {_KEY_LINE})?",
    ),
)


class Redactor:
    """Replaces the secrets of `env`, and anything shaped like a well-known token."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._shapes = [(hint, re.compile(shape, re.ASCII)) for hint, shape in _SHAPES]
        self._known: dict[str, str] = {}
        for name, value in env.items():
            if _SECRET_NAME.search(name) and not _HARMLESS_NAME.search(name):
                self.watch(name)
            elif "://" in value:
                self._add_from_url(value)

    def __call__(self, text: str) -> str:
        for secret, replacement in self._known.items():
            if secret in text:
                text = _replace(text, secret, replacement)
        for hint, shape in self._shapes:
            if hint in text:
                text = shape.sub(REDACTED, text)
        return text

    def watch(self, name: str) -> None:
        """Treat this variable as secret, whatever its name. It may be unset."""
        value = self._env.get(name, "").strip()
        if not _PATH.fullmatch(value) or _BASE64.fullmatch(value):
            self.add(value)

    def add(self, value: str) -> None:
        """Redact this from now on, unless it is too short or too ordinary to be a secret."""
        value = value.strip()
        self._add_from_url(value)
        scheme, _, credentials = value.partition(" ")
        if scheme.lower() in ("bearer", "basic"):
            value = credentials
        if len(value) >= MIN_LENGTH and not _PLACEHOLDER.fullmatch(value):
            self._learn(dict.fromkeys(_spellings(value), REDACTED))

    def withhold(self, text: str) -> str:
        """A growing text less any ending that may be the start of a secret, such as a phrase."""
        end = len(text)
        for secret in self._known:
            at = text.find(secret[0], max(0, len(text) - len(secret) + 1), end)
            while at >= 0 and not secret.startswith(text[at:]):
                at = text.find(secret[0], at + 1, end)
            end = at if at >= 0 else end
        return text[:end]

    def _add_from_url(self, url: str) -> None:
        for user, password in _URL_LOGIN.findall(url):
            self.add(password)
            self.add(unquote(password))
            if password not in self._known and not (
                password.isalpha() and _PLACEHOLDER.fullmatch(password)
            ):
                # Too short to look for alone, but plain to see in its place.
                self._learn({f"//{user}:{password}@": f"//{user}:{REDACTED}@"})
        for name, value in _URL_FIELD.findall(url):
            if _SECRET_NAME.search(name):
                self.add(value)
                self.add(unquote(value))

    def _learn(self, replacements: dict[str, str]) -> None:
        # Longest first, as one may hold another; a new dict, as other threads may be reading.
        known = self._known | replacements
        self._known = dict(sorted(known.items(), key=lambda item: -len(item[0])))


def _spellings(value: str) -> set[str]:
    """The value as it is, in a URL, in JSON, and in JSON that is held in JSON."""
    forms = {value}
    for _ in range(2):
        forms |= {json.dumps(f, ensure_ascii=only)[1:-1] for f in forms for only in (True, False)}
    raw = value.encode(errors="replace")
    encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    lowered = {re.sub(r"%..", lambda code: code[0].lower(), form) for form in encoded}
    return forms | encoded | lowered | {value.replace("/", "\\/")}


def _replace(text: str, secret: str, replacement: str) -> str:
    *parts, last = text.split(secret)
    # A backslash left dangling before the replacement would make JSON invalid.
    whole = (part[:-1] if (len(part) - len(part.rstrip("\\"))) % 2 else part for part in parts)
    return replacement.join((*whole, last))


def cleaned(redact: Redactor, text: str) -> str:
    """Text that is fit to store, prompt or post: valid Unicode, and no secret."""
    return redact(text.encode(errors="replace").decode().replace("\0", ""))
