"""Whatever a server lists or returns must be fit for a model."""

import base64
import json

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tagmate.tools.connectors import catalog, results
from tagmate.tools.connectors.schemas import MAX_SCHEMA, portable
from tagmate.tools.connectors.servers import Server
from tests.fakes.model import TOOL_NAME

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
KEYS = "type properties items anyOf oneOf allOf $ref required enum const minimum default a é"
WORDS = "object array string null a # #/properties/a #/anyOf/0"
VALUES = st.recursive(
    st.sampled_from([*WORDS.split(), None, True, -1, 1e400]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
)


@quick
@given(st.dictionaries(st.sampled_from(KEYS.split()), VALUES))
def test_any_schema_becomes_a_valid_object_with_no_reference(raw):
    schema, _ = portable(raw)
    Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object" and "anyOf" not in schema
    assert '"$ref": "' not in json.dumps(schema, allow_nan=False)


def test_references_are_written_out_and_odd_arguments_renamed():
    node = {"properties": {f"child{n}": {"$ref": "#/$defs/node"} for n in range(50)}}
    raw = {"properties": {"$top": {"$ref": "#/$defs/node"}}, "required": ["$top"]}
    schema, real = portable(raw | {"$defs": {"node": node}})
    assert real == {"_top": "$top"} and schema["required"] == ["_top"]
    assert "child49" in schema["properties"]["_top"]["properties"]
    assert len(json.dumps(schema)) < MAX_SCHEMA


def test_a_vast_schema_costs_no_more_than_its_size():
    names = [f"field{n}" for n in range(20_000)]
    raw = {"properties": {name: {"$ref": "#/large"} for name in names}, "required": names}
    schema, _ = portable(raw | {"large": {"enum": ["x" * 1_000_000]}})
    assert schema == {"type": "object", "properties": {}}


@quick
@given(st.sets(st.text("a._é/", max_size=3) | st.text("ab", min_size=60, max_size=70)))
def test_names_are_valid_and_distinct_in_any_order(names):
    ours = catalog.tool_names("mcp__a__", sorted(names))
    assert ours == catalog.tool_names("mcp__a__", sorted(names, reverse=True))
    assert len(set(ours.values())) == len(names) and all(map(TOOL_NAME.fullmatch, ours.values()))


def test_an_empty_list_allows_nothing():
    server = Server(name="a", command="a", allowed_tools=())
    assert not catalog.build(server, [{"name": "x"}], None, str).remotes


def test_data_is_shown_once_and_a_false_image_is_left_out():
    data = {"rows": list(range(50))}

    def shown(*content):
        return results.translate({"content": content, "structuredContent": data}, str)

    assert shown({"type": "text", "text": json.dumps(data)}).text == json.dumps(data)
    assert "48,49" in shown({"type": "text", "text": "Found."}).text
    svg = shown({"type": "image", "data": base64.b64encode(b"<svg/>").decode()})
    assert not svg.images and "left out" in svg.text
