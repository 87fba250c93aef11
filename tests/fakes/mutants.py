"""Sound payloads with one field missing or of another type."""

import copy
import dataclasses
import random

import orjson
from pydantic import TypeAdapter

MOST = 200
_GONE = object()
_ODD = (_GONE, None, True, 7, -1.5, 10**30, "", "x", "9" * 39, "\ud83c", [], [[]], [{}], {})


def _paths(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield (key,)
        yield from ((key, *rest) for rest in _paths(node[key]))


def mutants(payloads):
    """The same sample on each run."""
    changes = [(sound, path, odd) for sound in payloads for path in _paths(sound) for odd in _ODD]
    for sound, (*way, key), odd in random.Random(1).sample(changes, min(MOST, len(changes))):
        holder = mutant = copy.deepcopy(sound)
        for step in way:
            holder = holder[step]
        if odd is _GONE:
            del holder[key]
        else:
            holder[key] = odd
        yield mutant


def assert_storable(events):
    """Each field has its declared type, and holds what a database takes."""
    adapters = {kind: TypeAdapter(kind) for kind in set(map(type, events))}
    for event in events:
        adapters[type(event)].dump_python(event, warnings="error")
        orjson.dumps(dataclasses.asdict(event), default=list)
