"""An Excel workbook's one sheet, as the lines of CSV that Excel would save it as."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from typing import Any

import openpyxl

from pipemode.errors import ConfigError
from pipemode.framing.gzip import MAX_INFLATION
from pipemode.listings.text import TextFile
from pipemode.storage.limit import Limit
from pipemode.wording import excerpt


def workbook_lines(file: TextFile) -> list[str]:
    data = io.BytesIO(b"".join(file.location.chunks()))
    try:
        _require_workbook(data)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and other things not read.
            book = openpyxl.load_workbook(data, read_only=True, data_only=True)
            shown = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            texts = {sheet.title: _as_csv(sheet) for sheet in shown}
    except ConfigError as error:
        raise error.at(file.place()) from None
    except Exception as error:  # A damaged workbook raises whatever zipfile or the parser does.
        cause = f"cannot read the workbook: {excerpt(str(error), 200)}"
        raise file.fault(None, cause, "save it again, or as CSV") from None
    filled = {title: text for title, text in texts.items() if text.strip(',"\n')}
    if len(filled) > 1:
        cause = f"the workbook has several sheets, {excerpt(list(filled), 200)}"
        raise file.fault(None, cause, "save each sheet of labels in a file of its own")
    return "".join(filled.values()).split("\n")


def _require_workbook(data: io.BytesIO) -> None:
    with zipfile.ZipFile(data) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            remedy = "unpack an archive, or save a spreadsheet as .xlsx or CSV"
            raise ConfigError("this is a ZIP file, and not an .xlsx workbook", remedy)
        size = sum(member.file_size for member in archive.infolist())
    limit = Limit("MANIFEST_INFLATION", MAX_INFLATION)
    if size > limit.value * len(data.getbuffer()):
        raise limit.exceeded("the workbook inflates more than", "times")


def _as_csv(sheet: Any) -> str:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table.
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cells, sheet.iter_rows(values_only=True)))
    return text.getvalue()


def _cells(row: tuple[Any, ...]) -> Iterator[Any]:
    for cell in row:
        if isinstance(cell, timedelta):
            yield cell.total_seconds()
        else:
            yield cell.isoformat() if isinstance(cell, date | time) else cell
