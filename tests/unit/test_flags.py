"""Names for the shell, and typing by the schema alone."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteline.doors.cli.mcp import words
from kiteline.kernel.errors import KitelineError
from kiteline.mcp import naming
from kiteline.mcp.flags import RESERVED, Parameters

NAMES = st.one_of(
    st.text("aAbB_-.= $名", max_size=5), st.sampled_from([*RESERVED, "arg", "arg-raw", "no-a"])
)
TEXT = st.text(st.characters(codec="utf-8")) | st.sampled_from(
    ["5", "null", "true", "[1]", '"q"', "007"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
VALUES = {
    "string": TEXT,
    "integer": st.integers(),
    "number": st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    "boolean": st.booleans(),
    "object": st.dictionaries(TEXT, JSON, max_size=3),
    "array": st.lists(JSON, max_size=3),
}
# Ways of saying the same of a property, each as its schema and what the root needs for it.
FORMS = [
    lambda s: (s, {}),
    lambda s: (s | {"type": [s["type"], "null"]}, {}),
    lambda s: (s | {"nullable": True}, {}),
    lambda s: ({"anyOf": [{"type": "null"}, s]}, {}),
    lambda s: ({"oneOf": [s, False]}, {}),
    lambda s: ({"allOf": [{"description": "x"}, s]}, {}),
    lambda s: ({"$ref": "#/$defs/a~1b"}, {"$defs": {"a/b": s}}),
    lambda s: ({"$ref": "#/definitions/x/anyOf/0"}, {"definitions": {"x": {"anyOf": [s]}}}),
    lambda s: ({"$ref": "#named"}, {"$defs": {"x": s | {"$anchor": "named"}}}),
    lambda s: ({"$ref": "urn:x"}, {"$defs": {"x": s | {"$id": "urn:x"}}}),
]
ROOTS = [
    lambda p: {"properties": p},
    lambda p: {"allOf": [{"properties": p}, {"properties": {"v": {"title": "V"}}}]},
    lambda p: {"oneOf": [{"properties": {"other": {}}}, {"properties": p}]},
    lambda p: {"$ref": "#/x", "x": {"properties": p}},
    lambda p: {"if": {}, "then": {"properties": p}},
]


def typed(schema, *texts):
    return Parameters({"properties": {"v": schema}}).value("v", list(texts))


def spelt(value):
    return value if isinstance(value, str) else json.dumps(value)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(("queryTimes", "query-times"), ("room_id", "room-id"), ("HTTPServer", "http-server")),
        *(("userID", "user-id"), ("imageURLs", "image-urls"), ("v2Api", "v2-api"), ("a.b", "a.b")),
        *(("$top", "top"), ("_private", "private"), ("MAX_SIZE", "max-size"), ("日期", "日期")),
    ],
)
def test_kebab(name, expected):
    assert naming.kebab(name) == expected


@given(st.sets(NAMES, max_size=8))
def test_every_parameter_gets_a_flag_that_leads_to_it_alone(names):
    parameters = Parameters({"properties": {name: {"type": "string"} for name in names}})
    line = [word for name in names for word in (parameters.flags[name], name)]
    found = words.split([*line, "--output", "json"], parameters, "")
    assert found == ({name: [name] for name in names}, {"output": "json"})


@given(st.lists(NAMES, unique=True, max_size=8), st.randoms(note_method_calls=False))
def test_a_command_is_never_another_tools_name_and_does_not_depend_on_order(names, chance):
    commands = naming.assign(names, "tool")
    assert len(set(commands.values())) == len(names)
    assert all(command == name or command not in names for name, command in commands.items())
    assert commands == naming.assign(chance.sample(names, len(names)), "tool")


@given(st.data(), st.sampled_from(list(VALUES)), st.sampled_from(FORMS), st.sampled_from(ROOTS))
def test_a_value_survives_its_flag_whatever_the_form_of_the_schema(data, kind, form, root):
    value = data.draw(VALUES[kind])
    schema, definitions = form({"type": kind})
    got = Parameters(root({"v": schema}) | definitions).value("v", [spelt(value)])
    assert (got, type(got)) == (value, type(value))


@given(
    st.data(), st.sampled_from(["integer", "number", "boolean", "object"]), st.sampled_from(FORMS)
)
def test_an_array_takes_repeated_flags_or_json(data, kind, form):
    values = data.draw(st.lists(VALUES[kind], min_size=1, max_size=3))
    schema, definitions = form({"type": "array", "items": {"type": kind}})
    parameters = Parameters({"properties": {"v": schema}} | definitions)
    assert parameters.value("v", list(map(spelt, values))) == values
    assert parameters.value("v", [json.dumps(values)]) == values


STRINGS = {"type": "array", "items": {"type": "string"}}
MATRIX = {"type": "array", "items": {"type": "array"}}


@pytest.mark.parametrize(
    ("schema", "texts", "expected"),
    [
        ({"type": ["string", "number"]}, ["5"], 5),
        ({"type": ["string", "number"]}, ["1.10"], "1.10"),
        ({"type": ["integer", "null"]}, ["null"], None),
        ({"anyOf": [{"type": "integer"}, {"enum": ["auto", "1"]}]}, ["1"], "1"),
        ({"enum": [1, 2]}, ["2"], 2),
        ({"const": True}, ["YES"], True),
        ({"type": "integer"}, ["+007"], 7),
        ({"type": "integer"}, ["5.0"], 5),
        ({"type": "number"}, [".5"], 0.5),
        ({"minimum": 0}, ["1.50"], 1.5),
        ({}, ['{"a": 1}'], {"a": 1}),
        ({}, ["007"], "007"),
        (STRINGS, ["1", "a,b", "[draft]"], ["1", "a,b", "[draft]"]),
        (STRINGS, ["[]"], []),
        ({"anyOf": [{"type": "string"}, STRINGS]}, ["a"], "a"),
        ({"anyOf": [{"type": "string"}, STRINGS]}, ["a", "b"], ["a", "b"]),
        ({"prefixItems": [{"type": "string"}, {"type": "integer"}]}, ["1", "2"], ["1", 2]),
        (MATRIX, ["[1,2]"], [[1, 2]]),
        (MATRIX, ["[[1],[2]]"], [[1], [2]]),
        ({"anyOf": [{"$ref": "#/properties/v"}, {"type": "integer"}]}, ["1"], 1),
    ],
)
def test_the_less_plain_cases(schema, texts, expected):
    assert json.dumps(typed(schema, *texts)) == json.dumps(expected)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        *(({"type": "number"}, text) for text in ("nan", "1e999", "1,000", "", "1_0")),
        ({"type": "integer"}, "9007199254740993.0"),
        ({"type": "boolean"}, "maybe"),
        ({"type": "object"}, "{a: 1}"),
        (STRINGS, '["a", "b"'),
    ],
)
def test_what_fits_no_type_is_refused_by_its_flag(schema, text):
    with pytest.raises(KitelineError, match="--v takes"):
        typed(schema, text)


KEYWORDS = st.sampled_from(
    ["type", "properties", "items", "anyOf", "allOf", "$ref", "enum", "required", "v"]
)


@given(
    st.recursive(
        JSON | st.sampled_from(["#", "#/properties/v", "array", "integer"]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=4),
    ),
    TEXT,
)
def test_no_schema_breaks_the_reading_of_it(schema, text):
    parameters = Parameters({"properties": {"v": schema}, "allOf": [schema]})
    assert "v" in [flag.property for flag in parameters.describe()]
    try:
        parameters.value("v", [text])
    except KitelineError as error:
        assert error.details == {"field": "v"}  # noqa: PT017
