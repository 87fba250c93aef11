"""Tokens, dollars and percentages, as people write them."""

import re
from decimal import Decimal
from typing import Literal, NamedTuple

Unit = Literal["tokens", "usd", "percent"]

_SCALES = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}
_UNITS: dict[str, Unit] = {
    **dict.fromkeys(("token", "tokens"), "tokens"),
    **dict.fromkeys(("$", "us$", "usd", "dollar", "dollars"), "usd"),
    **dict.fromkeys(("%", "percent"), "percent"),
}
_AMOUNT = re.compile(
    r"(?P<before>\$|us\$|usd)? ?(?P<digits>[0-9.](?:[0-9.,_'’]| (?=[0-9])){0,40})"
    rf"(?:e\+?(?P<power>[0-9]{{1,2}}))? ?(?P<scale>{'|'.join(_SCALES)})?"
    r" ?(?P<after>tokens?|\$|usd|dollars?|%|percent)?"
)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,. '’])(?:[0-9]{2,3}\1)*[0-9]{3}")
_UNCLEAR = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_OTHER_MONEY = re.compile(r"[€£¥₹]|(?<![a-z])(eur|euros?|gbp|jpy|inr|chf|cad|aud)\b")


class Amount(NamedTuple):
    number: Decimal
    unit: Unit | None  # None if the text doesn't say.


def parse_amount(text: str) -> Amount:
    """Such as 500000, 500,000, 1.5M tokens, $20 or 80%. Raises ValueError, with the fix."""
    plain = " ".join(text.lower().split())
    if _OTHER_MONEY.search(plain):
        raise ValueError("money is counted in US dollars. Write it as $50")
    found = _AMOUNT.fullmatch(plain)
    units = {_UNITS[word] for word in found.group("before", "after") if word} if found else set()
    if not found or len(units) > 1:
        raise ValueError(f"{text[:40]!r} is not an amount. Write it as 500000, 2M or $50")
    power = int(found["power"] or 0) + _SCALES.get(found["scale"] or "", 0)
    return Amount(_number(found["digits"]).scaleb(power), units.pop() if units else None)


def _number(written: str) -> Decimal:
    digits = written.replace("_", "")
    if _UNCLEAR.fullmatch(digits):
        meanings = digits.replace(".", ""), spelt(float(digits))
        raise ValueError(f"{written} can be read in two ways. Write {' or '.join(meanings)}")
    splits = [(digits, "")]
    if found := re.fullmatch(r"(.*)([.,])([0-9]+)", digits):
        splits += [(found[1] or "0", found[3])] * (found[2] not in found[1])
    for whole, fraction in splits:
        if whole.isdigit() or _GROUPED.fullmatch(whole):
            return Decimal(f"{re.sub('[^0-9]', '', whole)}.{fraction}")
    raise ValueError(f"{written} is not a number")


def spelt(number: float) -> str:
    """In a form that reads only one way."""
    text = f"{Decimal(str(number)).normalize():f}"
    return f"{text}0" if _UNCLEAR.fullmatch(text) else text


def dollars(amount: float) -> str:
    """In cents, but with two figures that count where it is less than ten cents."""
    if 0 < amount < 0.1:
        return f"${Decimal(f'{amount:.2g}'):f}"
    return f"${amount:,.2f}"
