"""The names that Keras knows, so that a mistyped one is found at once, and without TensorFlow."""

import re
from collections.abc import Iterator

from pipemode.errors import ConfigError
from pipemode.job.train import TrainConfig
from pipemode.wording import suggest


def _spellings(classes: str) -> list[str]:
    """Keras takes each class's name in snake case too."""
    snake = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", classes).lower()
    return [*classes.split(), *snake.split()]


_BOTH = """BCE MAE MAPE MSE MSLE BinaryCrossentropy CategoricalCrossentropy CategoricalHinge
    CosineSimilarity Hinge KLDivergence MeanAbsoluteError MeanAbsolutePercentageError
    MeanSquaredError MeanSquaredLogarithmicError Poisson SparseCategoricalCrossentropy
    SquaredHinge"""
LOSSES = _spellings(
    f"""{_BOTH} BinaryFocalCrossentropy CTC CategoricalFocalCrossentropy Circle Dice Huber KLD
    CategoricalGeneralizedCrossEntropy LogCosh SparseCategoricalFocalCrossentropy Tversky"""
)
METRICS = _spellings(
    f"""{_BOTH} AUC Accuracy BinaryAccuracy BinaryIoU CategoricalAccuracy ConcordanceCorrelation
    F1Score FBetaScore FalseNegatives FalsePositives IoU LogCoshError Mean MeanIoU OneHotIoU
    OneHotMeanIoU PearsonCorrelation Precision PrecisionAtRecall R2Score Recall RecallAtPrecision
    RootMeanSquaredError SensitivityAtSpecificity SparseCategoricalAccuracy
    SparseTopKCategoricalAccuracy SpecificityAtSensitivity Sum TopKCategoricalAccuracy
    TrueNegatives TruePositives"""
)
OPTIMIZERS = _spellings(
    """adadelta adafactor adagrad adam adamw adam_w adamax ftrl lamb lion muon nadam rmsprop
    rm_sprop sgd schedulefreeadamw schedule_free_adam_w"""
)


def unknown_names(train: TrainConfig) -> Iterator[ConfigError]:
    named = [("loss", train.loss, LOSSES)]
    named += [("metrics", name, METRICS) for name in train.metrics if name not in ("loss", "acc")]
    # An optimizer's name is in any letter case. The job's code may register one as Package>Name.
    if ">" not in train.optimizer:
        named.append(("optimizer", train.optimizer.lower(), OPTIMIZERS))
    for key, name, known in named:
        if name not in known:
            advice = suggest(name, dict.fromkeys(filter(str.islower, known)))
            yield ConfigError(f"{name!r} is unknown", advice, place=f"train.{key}")
