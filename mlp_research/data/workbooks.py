"""Workbooks of Excel and LibreOffice."""

import functools
import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import python_calamine as calamine

from mlp_research.data.frames import tidy
from mlp_research.data.header import SAMPLE_ROWS, find_header
from mlp_research.data.table import (
    MAX_WORKBOOK_BYTES,
    Spelling,
    Table,
    check_size,
    check_unpacked,
)
from mlp_research.data.workbook_xml import checked_xlsx, ods_merges
from mlp_research.errors import UserError, suggest

SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def read_workbook(path: Path, spelling: Spelling) -> Iterator[Table]:
    check_size(path, MAX_WORKBOOK_BYTES)
    try:
        yield from _read(path, spelling)
    except (calamine.CalamineError, ElementTree.ParseError, KeyError) as error:
        raise OSError(str(error)) from None


def _read(path: Path, spelling: Spelling) -> Iterator[Table]:
    suffix, notes = path.suffix.lower(), list[str]()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_unpacked(path, sum(entry.file_size for entry in archive.infolist()))
    is_xlsx = suffix in {".xlsx", ".xlsm"} and zipfile.is_zipfile(path)
    content, uncomputed = checked_xlsx(path, notes) if is_xlsx else (path.read_bytes(), {})
    with calamine.load_workbook(io.BytesIO(content)) as book:
        if (sheet := _chosen_sheet(book, path, spelling)) is None:
            return
        rows = sheet.to_python(skip_empty_area=False)
        merged = ods_merges(path, sheet.name, uncomputed) if suffix == ".ods" else None
        merged = sheet.merged_cell_ranges if merged is None else merged
    if sheet.name in uncomputed:
        raise UserError(
            f"{path}, {uncomputed[sheet.name]} has a formula without a stored value, as programs "
            "write them. Open the workbook in Excel or LibreOffice, and save it again."
        )
    cells = np.array(rows, dtype=object)
    # From the last, since the spans that pandas writes in .ods overlap those below them.
    for (top, left), (bottom, right) in reversed(merged):
        is_title = top == bottom and right - left + 1 >= sheet.width
        if top < cells.shape[0] and left < cells.shape[1] and not is_title:
            span = cells[top : bottom + 1, left : right + 1]
            span[span == ""] = cells[top, left]
    if any(top < bottom for (top, _), (bottom, _) in merged):
        notes.append("A merged cell counts for each row that it spans.")
    n_above = (spelling.header_row or 1) - 1 if spelling.is_binding else 0
    texts = [list(map(_as_text, row)) for row in cells[: n_above + SAMPLE_ROWS]]
    if texts[n_above:]:
        header = find_header(
            texts[n_above:], cells.shape[1], spelling, 0 if spelling.header_row else None
        )
        body = cells[n_above + header.stop :]
        body[body == ""] = None
        frame = pd.DataFrame(body, columns=header.names, dtype=object)
        yield replace(
            tidy(frame, str(path), spelling),
            units=header.units,
            preamble="\n".join(map(" ".join, texts[: n_above + header.start])),
            notes=(*notes, *header.notes),
        )


def _as_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _chosen_sheet(book: Any, path: Path, spelling: Spelling) -> Any:
    named = spelling.sheet
    load = functools.partial(
        book.get_sheet_by_name, load_merged_cells=path.suffix.lower() != ".ods"
    )
    if named in book.sheet_names:
        return sheet if (sheet := load(named)).height else None
    shown = (
        load(about.name)
        for about in book.sheets_metadata
        if about.visible == calamine.SheetVisibleEnum.Visible
        and about.typ == calamine.SheetTypeEnum.WorkSheet
    )
    filled = {sheet.name: sheet for sheet in shown if sheet.height}
    if len(filled) <= 1:
        return next(iter(filled.values()), None)
    if named:
        raise UserError(f"{path} has no sheet {named!r}. {suggest(named, filled)}")
    raise UserError(
        f"{path} has several sheets ({', '.join(filled)}). "
        "Name one with data.sheet, or save it as a file of its own."
    )
