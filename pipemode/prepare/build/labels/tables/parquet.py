"""A Parquet table's rows as JSON values, read by DuckDB."""

import math
import tempfile
from collections.abc import Generator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb

from pipemode.listings.text import TextFile
from pipemode.wording import excerpt

_CONFIG = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}


def parquet_rows(file: TextFile) -> Generator[tuple[int, list[Any]], None, None]:
    """The columns' names as row 0, and then the rows, which count as lines.

    DuckDB sees only a copy, so a name with `*` or `[` is no pattern, and S3 is read our way.
    """
    with tempfile.TemporaryDirectory(prefix="pipemode-") as folder:
        with (copy := Path(folder, "table")).open("wb") as out:
            out.writelines(file.location.chunks())
        try:
            with duckdb.connect(config={**_CONFIG, "temp_directory": folder}) as db:
                db.execute("SET enable_progress_bar = false")
                columns = db.execute("DESCRIBE FROM read_parquet(?)", [str(copy)]).fetchall()
                yield 0, [name for name, *_ in columns]
                kept = ", ".join(_selected(at, kind) for at, (_, kind, *_) in enumerate(columns, 1))
                db.execute(f"SELECT {kept} FROM read_parquet(?)", [str(copy)])
                rows = chain.from_iterable(iter(lambda: db.fetchmany(256), []))
                for number, row in enumerate(rows, 1):
                    yield number, [None if cell == "" else _as_json(cell) for cell in row]
        except (duckdb.Error, UnicodeDecodeError) as error:
            said = excerpt(str(error).replace(str(copy), str(file)).splitlines()[0], 200)
            raise file.fault(None, f"cannot read {said}", "is the Parquet file cut?") from None


def _selected(column: int, kind: str) -> str:
    """As text, a float32 keeps its short spelling, and a time zone needs no other package."""
    if kind == "FLOAT":
        return f"#{column}::VARCHAR::DOUBLE"
    return f"#{column}::VARCHAR" if kind.startswith("TIME") else f"#{column}"


def _as_json(value: Any) -> Any:
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if value is None or isinstance(value, int | str) else str(value)
