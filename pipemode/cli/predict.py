"""`pipemode predict`."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from pipemode.errors import needs_extra
from pipemode.progress import progress
from pipemode.wording import plural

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
    job: TrainedBy = None,
    max_bad: MaxBad = None,
) -> None:
    """Write a model's prediction for every frame. Load only models that you trust."""
    from pipemode.inference.output.table import check_table, write_rows
    from pipemode.storage.locations import locate

    check_table(table := locate(out))
    with needs_extra("cpu", "predict"):
        from pipemode.inference.pipeline import Pipeline
    pipeline, counts = Pipeline(model, job), _Counts()
    with closing(pipeline.rows(data, max_bad)) as rows:
        arrays = write_rows(counts.of(rows), table, pipeline.ragged)
    typer.echo(f"wrote {plural(counts.rows, 'row')} to {out}")
    for path in arrays:
        typer.echo(f"wrote {path}")


@dataclass
class _Counts:
    rows: int = 0

    def of(self, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        with progress("predicting", "frames") as advance:
            for row in rows:
                self.rows += 1
                advance(1)
                yield row
