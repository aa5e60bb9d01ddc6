import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import pipemode as pm

KEYS = ["", "[UNK]", "[MASK]", "new york", "a\xa0b", "line\nbreak", "zero\0", "猫"]
VECTORS = np.random.default_rng(0).normal(size=(len(KEYS), 4)).astype("float32")
DEFAULT = np.float32([0.1, 0.2, 0.3, 0.4])
ASKED = [*KEYS, "zero", "unknown"]
EXPECTED = np.vstack([VECTORS, DEFAULT, DEFAULT])


def joined(layer):
    """A model that puts ordinary features beside the looked-up vector."""
    inputs = {
        "word": keras.Input((), dtype="string", name="word"),
        "x": keras.Input((2,), name="x"),
    }
    return keras.Model(inputs, keras.layers.Concatenate()([inputs["x"], layer(inputs["word"])]))


def batch(words=ASKED):
    return {"word": tf.constant(words), "x": tf.ones((len(words), 2))}


def test_no_key_is_reserved_and_unknown_keys_get_the_default():
    layer = pm.PretrainedEmbedding(KEYS, VECTORS, DEFAULT)
    np.testing.assert_array_equal(layer(tf.constant(ASKED)), EXPECTED, strict=True)
    assert layer.keys == KEYS
    by_column = pm.PretrainedEmbedding(KEYS, np.asfortranarray(VECTORS))
    np.testing.assert_array_equal(by_column(KEYS), VECTORS)
    assert pm.PretrainedEmbedding(KEYS, VECTORS, 7)("unknown").numpy().tolist() == [7] * 4


def test_strings_of_any_shape_and_kind_are_taken():
    layer = pm.PretrainedEmbedding(np.array(["a", "é"]), [[1], [2]])
    words = [["é", "a"], ["b", "é"]]
    for given in (words, np.array(words), np.array(words, object), tf.constant(words)):
        assert layer(given).numpy().tolist() == [[[2], [1]], [[0], [2]]]
    assert layer(tf.ragged.constant([["a"], []])).to_list() == [[[1]], []]
    assert layer(keras.Input((5,), dtype="string")).shape == (None, 5, 1)
    with pytest.raises(pm.ConfigError, match='dtype="string"'):
        layer(keras.Input((5,)))


def test_a_file_and_arrays_both_count_duplicates(tmp_path):
    (tmp_path / "glove.txt").write_text("a 1 2\nb 3 4\na 5 6\n")
    from_arrays = pm.PretrainedEmbedding(["a", "b", "a"], [[1, 2], [3, 4], [5, 6]], -1)
    for layer in (pm.PretrainedEmbedding.from_file(tmp_path / "glove.txt", -1), from_arrays):
        assert layer(["a", "b", "c"]).numpy().tolist() == [[1, 2], [3, 4], [-1, -1]]
        assert (layer.duplicates, layer.trainable) == (1, False)


@pytest.mark.parametrize("trainable", [False, True])
def test_training_changes_only_the_rows_of_trainable_keys_that_it_saw(trainable):
    given = VECTORS.copy()
    layer = pm.PretrainedEmbedding(KEYS, given, DEFAULT, trainable=trainable)
    features = joined(layer)
    model = keras.Model(features.input, keras.layers.Dense(1)(features.output))
    model.compile("adam", "mse")
    model.fit(batch(["猫", "unknown"]), tf.constant([9.0, 9.0]), verbose=0)
    changed = (layer(ASKED).numpy() != EXPECTED).any(axis=1)
    assert changed.tolist() == [trainable and key == "猫" for key in ASKED]
    np.testing.assert_array_equal(given, VECTORS)


def test_mixed_precision_keeps_the_stored_vectors_exact():
    layer = pm.PretrainedEmbedding(KEYS, VECTORS, dtype="mixed_float16")
    np.testing.assert_array_equal(layer(KEYS), VECTORS.astype("float16"), strict=True)
    np.testing.assert_array_equal(layer.get_weights(), [VECTORS])


RELOAD = """
import json, sys
import tensorflow as tf

folder, words = sys.argv[1], json.loads(sys.argv[2])
batch = {"word": tf.constant(words), "x": tf.ones((len(words), 2))}
[served] = tf.saved_model.load(f"{folder}/export").signatures["serving_default"](**batch).values()
assert "pipemode" not in sys.modules

import keras
from pipemode import PretrainedEmbedding

model = keras.saving.load_model(f"{folder}/model.keras")
outputs = [output.numpy().tolist() for output in (served, model(batch))]
print(json.dumps([*outputs, len(model.trainable_weights)]))
"""


def test_both_formats_reload_exactly_in_a_fresh_process_with_the_vectors_stored_once(tmp_path):
    padding = np.random.default_rng(1).normal(size=(5000, 100)).astype("float32")
    vectors = np.vstack([padding, np.tile(VECTORS, 25)])
    keys = [f"word{number}" for number in range(len(padding))] + KEYS
    layer = pm.PretrainedEmbedding(keys, vectors / 2, np.tile(DEFAULT, 25), trainable=True)
    layer.set_weights([vectors])
    model = joined(layer)
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "export", verbose=False)

    exported = sum(file.stat().st_size for file in (tmp_path / "export").rglob("*.*"))
    for size in (exported, (tmp_path / "model.keras").stat().st_size):
        assert vectors.nbytes < size < 1.1 * vectors.nbytes
    command = [sys.executable, "-c", RELOAD, tmp_path, json.dumps(ASKED)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    *outputs, trainable_weights = json.loads(done.stdout)
    for output in outputs:
        np.testing.assert_array_equal(np.float32(output)[:, 2:], np.tile(EXPECTED, 25))
    assert trainable_weights == 1


def test_a_frozen_layer_stays_frozen_and_other_weights_or_formats_are_refused(tmp_path):
    layer = pm.PretrainedEmbedding(KEYS, VECTORS, DEFAULT)
    joined(layer).save(tmp_path / "model.keras")
    for strategy in (tf.distribute.get_strategy(), tf.distribute.MirroredStrategy()):
        with strategy.scope():
            model = keras.saving.load_model(tmp_path / "model.keras")
        np.testing.assert_array_equal(model(batch())[:, 2:], EXPECTED)
        assert not model.trainable_weights
    for count in (7, 9):
        other = joined(pm.PretrainedEmbedding(map(str, range(count)), np.ones((count, 4))))
        with pytest.raises(ValueError, match=f"has 8 vectors, and this layer has {count} keys"):
            other.load_weights(tmp_path / "model.keras")
    with pytest.raises(pm.ConfigError, match="upgrade pipemode"):
        pm.PretrainedEmbedding.from_config({**layer.get_config(), "version": 2})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a"], [[1], [2]]), "1 keys and 2 vectors"),
        (([1], [[1]]), "keys must be UTF-8 text"),
        (("glove.txt", [[1]]), "use from_file"),
        ((["a"], [1]), r"shape \(keys, dimensions\)"),
        ((["a", "b"], [[1], [1, 2]]), "must be a matrix"),
        ((["a", "b"], [[1], [np.nan]]), "vector 1 is not finite"),
        ((["a"], [[1, 2]], [1, 2, 3]), "a vector of 2 numbers"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(pm.ConfigError, match=message):
        pm.PretrainedEmbedding(*arguments)
