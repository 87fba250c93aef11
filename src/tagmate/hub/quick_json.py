"""JSON for the hook. Importing `json` loads `re` and `enum`, which would double the hook's time.

These call the C code behind `json`. That is no public interface, so `json` remains the fallback.
"""


class _Reading:
    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


def loads(data: bytes) -> object:
    try:
        from _json import make_scanner

        text = data.decode().strip()
        value, end = make_scanner(_Reading)(text, 0)  # type: ignore[arg-type]
        if end == len(text):
            return value
    except Exception:
        pass
    import json

    return json.loads(data)


def dumps(value: object) -> str:
    try:
        from _json import encode_basestring_ascii, make_encoder

        encode = make_encoder(
            None, str, encode_basestring_ascii, None, ": ", ", ", False, False, True
        )
        return "".join(encode(value, 0))
    except (ImportError, TypeError):
        import json

        return json.dumps(value)
