"""`pipemode predict`."""

from pathlib import Path
from typing import Annotated

import typer

from pipemode.errors import needs_extra

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A run's folder or a model.tar.gz, local or s3://.",
        show_default=False,
    ),
]
Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A manifest, a pack, a folder of frames or videos, or a video.",
        show_default=False,
    ),
]
TrainedBy = Annotated[
    Path | None,
    typer.Option("--job", metavar="JOB", help="The job file, if the model does not record it."),
]
MaxBad = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="How many bad frames to skip. Default: as in training."),
]


def predict(
    model: Model,
    data: Data,
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A .jsonl or .csv file.", show_default=False)
    ],
    video: Annotated[
        str | None, typer.Option(metavar="OUT.mp4", help="Also draw the predictions on the frames.")
    ] = None,
    job: TrainedBy = None,
    max_bad: MaxBad = None,
) -> None:
    """Write a model's prediction for every frame. Load only models that you trust."""
    from pipemode.inference.output.files import check_outputs, write_predictions

    check_outputs(data, out, video)
    with needs_extra("cpu", "predict"):
        from pipemode.inference.pipeline import Pipeline
    for line in write_predictions(Pipeline(model, job), data, out, video, max_bad):
        typer.echo(line)
