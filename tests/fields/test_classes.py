import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

import pipemode as pm
from pipemode.fields.base import Origin
from pipemode.job.keys.fields import FieldConfig

SURFACES = ["road", "kerb", "grass"]


def index(names, raw, **options):
    value = pm.Class(names, **options).decode(raw, Origin())
    assert (value.shape, value.dtype) == ((), np.int64)
    return int(value)


@pytest.mark.parametrize(
    "raw",
    [b"kerb", b'"kerb"', b"kerb\r\n", b"1", b'"1"', b"1.0", [b"kerb"], np.array([1]), np.ones(1)],
)
def test_a_name_or_a_number_becomes_the_index(raw):
    assert index(SURFACES, raw) == 1


@pytest.mark.parametrize("raw", [b"Kerb", b"3", b"-1", b"0.5", b"true", b"", b"NaN", b"[1]"])
def test_any_other_label_is_refused_with_the_names(raw):
    with pytest.raises(pm.SampleError, match=r"'road', 'kerb', 'grass'.* from 0 to 2, found"):
        index(SURFACES, raw)


def test_numbers_that_could_be_names_or_indices_are_names():
    assert [index([1, 2, 3], raw) for raw in (b"1", b"2.0", np.array([3]))] == [0, 1, 2]
    with pytest.raises(pm.SampleError, match="store the name and not its index"):
        index([1, 2, 3], b"0")


def test_names_that_are_no_index_leave_indices_usable():
    assert [index(["30", "050", "none"], raw) for raw in (b"50", b"050", b"0", b"2")] == [
        1,
        1,
        0,
        2,
    ]
    assert index([0.1, 0.2], np.array([0.2], np.float32)) == 1
    assert index(["True", "False"], b"true") == 0


@pytest.mark.parametrize("raw", [b"NaN", b'"NaN"', b"null", b"", [], np.array([np.nan]), b"-1"])
def test_a_missing_class_is_minus_one(raw):
    assert index(SURFACES, raw, missing=True) == -1


def test_a_name_is_never_missing():
    assert index(["ok", "null"], b"null", missing=True) == 1
    assert index([-1, 1], b"-1", missing=True) == 0


@pytest.mark.parametrize("names", [[], "ab", {"a", "b"}, ["a", "a"], [1, "1"], ["a", ""], [["a"]]])
def test_unusable_names_are_refused(names):
    with pytest.raises(pm.ConfigError):
        pm.Class(names)


def test_a_job_takes_numbers_as_names_and_asks_for_quotes_around_yes_and_no():
    read = TypeAdapter(FieldConfig).validate_python
    assert read({"type": "class", "names": [30, "x"]}).build() == pm.Class(["30", "x"])
    with pytest.raises(ValidationError, match=r"yes, no.* in quotes"):
        read({"type": "class", "names": [False, True]})


def flags(raw, **options):
    field = pm.Class(SURFACES, multiple=True, **options)
    value = field.decode(raw, Origin())
    assert field.specs("x")["x"] == (value.shape, value.dtype)
    return value.tolist()


@pytest.mark.parametrize(
    "raw",
    [
        b'["grass","road"]',
        b'"[\\"road\\", \\"grass\\", \\"road\\"]"',
        b"[0, 2]",
        [b"road", b"grass"],
        np.array([2, 0]),
    ],
)
def test_several_classes_become_a_flag_for_each_name(raw):
    assert flags(raw) == [1, 0, 1]


def test_one_class_is_a_list_of_one_and_an_empty_list_is_not_missing():
    assert flags(b"kerb") == [0, 1, 0]
    for empty in (b"[]", [], np.array([])):
        assert flags(empty, missing=True) == [0, 0, 0]


@pytest.mark.parametrize("raw", [b"null", b"NaN", b""])
def test_a_missing_list_leaves_every_flag_unknown(raw):
    assert np.isnan(flags(raw, missing=True)).all()
    with pytest.raises(pm.SampleError, match="missing=True"):
        flags(raw)


@pytest.mark.parametrize("raw", [b'["road", "mud"]', b'[["road"]]', b'["road"', b"[3]"])
def test_a_list_with_anything_else_is_refused(raw):
    with pytest.raises(pm.SampleError, match="one of the names"):
        flags(raw)


def test_the_background_holds_where_no_other_class_does():
    lists = [b"[]", b'["road"]', b'["road", "kerb"]']
    assert [flags(raw, background="road") for raw in lists] == [[1, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert flags(b"none", background="none") == flags(b'["none"]', background="none") == [0, 0, 0]


def test_a_single_class_needs_its_background_among_the_names():
    assert index(SURFACES, b"road", background="road") == 0
    with pytest.raises(pm.ConfigError, match="did you mean 'road'"):
        pm.Class(SURFACES, background="raod")


@pytest.mark.parametrize("raw", [b'["road", "kerb"]', [b"road", b"kerb"], np.array([0, 1])])
def test_a_list_for_a_single_class_says_how_to_take_several(raw):
    with pytest.raises(pm.SampleError, match="multiple=True"):
        index(SURFACES, raw)
