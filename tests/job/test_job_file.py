import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipemode import ConfigError
from pipemode.job.file.load import load_job
from pipemode.job.keys import schema
from tests.support.needs import REPOSITORY

CLEAN = """\
name: turbine
channels:
  train: {manifest: data/train.manifest}
  validation: {tfrecords: data/validation}  # café
fields:
  image-ref: {type: image, shape: [512, 512, 1]}
  label: {type: array, shape: [3], dtype: int64}
  clip: {type: text}
window: {length: 16, shift: 1, sequence: clip}
inputs: image-ref
target: label
model: encoder_head
train:
  epochs: 3
  learning_rate: 1e-3
sagemaker: {instance_type: ml.g5.xlarge, instance_count: 1, spot: true}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "job.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_job(path)

    return load


def test_reads_every_section(load):
    job = load(CLEAN)
    assert job.channels["validation"].kind == "tfrecords"
    assert list(job.fields) == ["image-ref", "label", "clip"]
    assert (job.window.length, job.train.epochs, job.train.learning_rate) == (16, 3, 0.001)
    assert job.sagemaker.spot


SAVED_AS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n"),
    "no last newline": CLEAN.rstrip(),
    "document markers": f"---\n{CLEAN}...\n",
    "capital TRUE": CLEAN.replace("true", "TRUE"),
    "leading zero": CLEAN.replace("length: 16", "length: 016"),
    "quoted number": CLEAN.replace("epochs: 3", "epochs: '3'"),
    "emptied section": CLEAN + "transforms:\n#  - map: a.py:b\n",
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "empty last document": CLEAN + "---\n",
    "tab inside braces": CLEAN.replace(", spot", ",\n\tspot"),
    "On for true": CLEAN.replace("true", "On"),
    "merge key": CLEAN.replace("{type: text}", "{<<: {type: text}}"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_saved_another_way_gives_the_same_job(load, form):
    assert load(SAVED_AS[form]) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epoks", "line 14: train.epoks: unknown key 'epoks'; did you mean 'epochs'?"),
        ("window:", "Window:", "line 9: Window: unknown key 'Window'; did you mean 'window'?"),
        ("dtype", "dtpye", "line 7: fields.label.dtpye: unknown key 'dtpye'; did you mean 'dtype'"),
        ("type: text", "type: txt", "line 8: fields.clip.type: unknown type 'txt'; did you mean"),
        ("type: text", "type:text", "line 8: fields.clip.type:text: unknown key 'type:text'; put"),
        ("target: label", "target: lable", "line 11: target: there is no field 'lable'; did you"),
        ("encoder_head", "encoder-head", "line 12: model: there is no built-in model"),
        ("encoder_head", "model.py:build", "line 12: model: there is no file"),
        ("encoder_head", "../model.py:build", "inside the job file's folder"),
        ("  train: {", "  training: {", "line 3: channels.training: unknown channel 'training'"),
        ("epochs: 3", "epochs: 0", "line 14: train.epochs: should be greater than 0, found 0"),
        ("epochs: 3", "shuffle: true", "line 14: train.shuffle: this is not a switch"),
        ("1e-3", "0,001", "line 15: train.learning_rate: should be a valid number, found '0,001'"),
        ("1e-3", "1e999", "line 15: 1e999 is too large for a number"),
        ("encoder_head", "x" * 300 + ".py:build", "line 12: model: there is no file"),
        ("[3]", "3", "line 7: fields.label.shape: should be a list"),
        ("  epochs: 3", "\tepochs: 3", "line 14: this line has a tab; YAML needs spaces"),
        ("epochs: 3", "epochs:\t3", "line 14: this line has a tab"),
        ("epochs: 3", "epochs: 3\t# note", "line 14: this line has a tab"),
        ("turbine\n", "turbine\u2028", "line 1: this line has a Unicode line end"),
        ("spot: true}\n", "spot: true}\n\x1a", "line 17: this line has the control character"),
        ("[3]", "[3\t4]", "line 7: this line has a tab"),
        ("length", "size", "line 9: window.size: unknown key 'size'; did you mean 'length'?"),
        ("epochs: 3", "epochs: !!int 3", "line 14: job files take no tags"),
        ("  epochs: 3", "  epochs: 3\n  epochs: 4", "line 15: 'epochs' is also on line 14"),
        ("name: turbine", "name:\u00a0turbine", "line 1: this line has a no-break space"),
        ("name: turbine", "name: \u201cturbine\u201d", "has curly quotes"),
        ("name: turbine", "My job\nname: turbine", "line 2: this is not valid YAML"),
        ("name: turbine", "```yaml\nname: turbine", "line 1: remove this Markdown fence"),
        ("name: turbine", "name: !!python/name:os.getcwd", "line 1: job files take no tags"),
        ("name: turbine", "name: a\x07", "line 1: this line has the control character"),
        ("  learning", " \tlearning", "line 15: this line has a tab"),
        ("name: turbine", "%YAML 1.3\n---\nname: turbine", "this is not valid YAML"),
        ("inputs:", "---\ninputs:", "line 11: a second document starts here"),
        ("name: turbine\n", "", "add the key 'name'"),
        ("spot: true", "subnets: [a]", "line 16: sagemaker: a VPC needs both"),
        ("spot: true", "role: trainer", "write the role as arn:aws:iam::ACCOUNT:role/NAME"),
        ("spot: true", "spot: true, max_wait_seconds: 5", "must be at least 86400"),
        ("data/validation", "https://host/key", "write a local path or s3://bucket/key"),
        ("[512, 512, 1]}", "[512, 512, 1}", "line 6: this is not valid YAML"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, old, new, message):
    with pytest.raises(ConfigError) as error:
        load(CLEAN.replace(old, new, 1))
    assert message in str(error.value).splitlines()[0]


def test_mistakes_in_several_sections_are_all_listed(load):
    with pytest.raises(ConfigError, match=r"(?s)line 9: .*line 14: "):
        load(CLEAN.replace("length: 16", "length: -1").replace("epochs", "epoks"))


def test_a_legacy_code_page_is_not_guessed(load):
    with pytest.raises(ConfigError, match="line 4: this is not UTF-8 text"):
        load(CLEAN.encode("cp1252"))


@pytest.mark.parametrize("text", [CLEAN, CLEAN.replace("é", "e")])
def test_utf_16_without_its_mark_is_not_guessed(load, text):
    with pytest.raises(ConfigError, match="save the file as UTF-8"):
        load(text.encode("utf-16-be"))


def test_names_and_tags_stay_as_typed(load):
    text = CLEAN.replace("turbine", "2024").replace("spot: true", "tags: {v: 1.10, id: 007, a: no}")
    job = load(text)
    assert (job.name, job.sagemaker.tags) == ("2024", {"v": "1.10", "id": "007", "a": "no"})


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("[yes, NO, oN, ~, y]", [True, False, True, None, "y"]),
        ("[010, 1_000, 1e-3, .5]", [10, 1000, 0.001, 0.5]),
        ("[0x10, 0o7, 2024-01-02, 1:30, .inf]", ["0x10", "0o7", "2024-01-02", "1:30", ".inf"]),
        ("[!!str 1, '2', s3://b/k]", ["1", "2", "s3://b/k"]),
        ("{1: a, no: b}", {"1": "a", "no": "b"}),
        ("[&a 1, &a 2, *a]", [1, 2, 2]),
        ("'c\t''d'", "c\t'd"),
        ("|\n    a\tb\n    \tc", "a\tb\n\tc\n"),
    ],
)
def test_a_value_means_what_it_meant_in_the_first_release(load, typed, value):
    assert load(f"{CLEAN}model_args:\n  x: {typed}\n").model_args == {"x": value}


def test_an_error_has_the_file_and_line_as_its_place(load, tmp_path):
    with pytest.raises(ConfigError) as error:
        load(CLEAN.replace("epochs", "epoks"))
    assert error.value.place == f"{tmp_path / 'job.yaml'}, line 14"
    assert error.value.remedy == "did you mean 'epochs'?"


WORDS = list(re.finditer(r"\[.*?\]|[\w./-]+", CLEAN))
ODD = ["null", "[]", "{}", "[[1]]", "{type: [a]}", "-1", "true", '""', "*a", "<<", "object", "1.5"]


@given(st.sampled_from(WORDS), st.sampled_from(ODD) | st.text(max_size=8))
def test_whatever_is_typed_gives_a_job_or_a_message_about_the_file(load, word, typed):
    try:
        assert load(CLEAN[: word.start()] + typed + CLEAN[word.end() :]).channels
    except ConfigError as error:
        assert "job.yaml" in str(error).splitlines()[0]


def test_the_reference_has_every_key_and_an_example_that_loads(load):
    page = (REPOSITORY / "docs/reference/job-file.md").read_text()
    assert load(re.search("```yaml\n(.*?)```", page, re.DOTALL)[1]).name == "turbine"
    sections = [getattr(schema, name) for name in dir(schema) if name.endswith("Config")]
    keys = {key for part in (schema.Job, *sections) for key in getattr(part, "model_fields", ())}
    assert "spot" in keys
    assert {key for key in keys if not re.search(f"`{key}[`:]", page)} == set()


def alias_bomb():
    levels = [f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 20)]
    return "\n".join(["model_args:", "  a0: &a0 x", *levels])


@pytest.mark.parametrize(
    ("extra", "variable"),
    [
        pytest.param(alias_bomb(), "VALUES", id="aliases"),
        pytest.param("model_args: {a: " + "[" * 100_000, "DEPTH", id="nesting"),
        pytest.param("model_args: &a {a: *a}", "DEPTH", id="an alias of itself"),
        pytest.param("#" * 2**21, "BYTES", id="size"),
    ],
)
def test_an_absurd_file_is_refused_with_its_limit(load, extra, variable):
    with pytest.raises(ConfigError, match=f"the limit of .*PIPEMODE_MAX_JOB_{variable}"):
        load(CLEAN + extra)


def test_a_limit_can_be_raised(load, monkeypatch):
    monkeypatch.setenv("PIPEMODE_MAX_JOB_BYTES", str(2**22))
    assert load(CLEAN + "#" * 2**21) == load(CLEAN)


def test_a_missing_or_empty_file_is_named(load, tmp_path):
    with pytest.raises(ConfigError, match="cannot read the job file"):
        load_job(tmp_path / "absent.yaml")
    with pytest.raises(ConfigError, match="is a folder"):
        load_job(tmp_path)
    with pytest.raises(ConfigError, match="is empty"):
        load("# nothing yet\n")
