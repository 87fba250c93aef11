"""What the ranking knows of English. Other languages are matched on their words as written."""

import re


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOPWORDS = _set("""
    a about after again all also am an and any are as at be because been before being between both
    but by can could did do does doing during each for from had has have having he her here hers
    herself him himself his how i if in into is it its itself just me more most my myself no nor
    not of on once only or other our ours out over own same shall she should so some such than
    that the their theirs them themselves then there these they this those through to too until up
    us very was we were what when where which while who whom whose why will with would you your
    yours yourself
""")

# Questions use a verb's plain form ("when did we buy") and answers its past ("bought").
_FORMS = """
    become became, begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, child children, choose chose chosen, come came, draw drew drawn,
    drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feel felt,
    fight fought, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
    get got gotten, give gave given, go went gone goes, grow grew grown, hear heard,
    hide hid hidden, hold held, keep kept, know knew known, lead led, leave left, lend lent,
    lose lost, make made, man men, mean meant, meet met, pay paid, person people, ride rode ridden,
    run ran, say said, see saw seen, sell sold, send sent, show shown, sing sang sung, sit sat,
    sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam,
    take took taken, teach taught, tell told, think thought, throw threw thrown,
    understand understood, wake woke, wear wore worn, win won, woman women, write wrote written
"""
IRREGULAR = {form: verb.split()[0] for verb in _FORMS.split(",") for form in verb.split()[1:]}

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
TIME_WORDS = _set("""
    yesterday today tonight tomorrow ago last next recently week weeks weekend month months year
    years since morning night
""").union(WEEKDAYS, MONTHS) - {"may"}
FIRST_PERSON = _set("i my me we our i'm i've i'll i'd we're we've")
SECOND_PERSON = _set("you your you're you've you'll")
ASKS_WHEN = re.compile(r"^\W*when\b|\bhow long\b|\b(what|which) (year|month|day|date|time)\b", re.I)
