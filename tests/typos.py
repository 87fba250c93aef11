"""Sound texts with a few characters added, dropped or repeated."""

import random

_ODD = [*" \n\t-*#`|:=[]{}\"'\\/.,_$%09", "\0", "\xa0", "\u2028", "²", "٣", "İ", "9" * 5000]


def typos(*samples, count=1000):
    """The same on each run."""
    dice = random.Random(1)
    for _ in range(count):
        text = dice.choice(samples)
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(text) + 1)
            new = dice.choice([dice.choice(_ODD), "", text[at : at + 5] * dice.choice([1, 200])])
            text = text[:at] + new + text[at + dice.choice([0, 0, 1, 4]) :]
        yield text
