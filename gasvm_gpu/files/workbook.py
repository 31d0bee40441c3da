"""Excel and OpenDocument workbooks."""

import re
import zipfile
from itertools import islice
from typing import IO

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gasvm_gpu.errors import listed, quoted
from gasvm_gpu.files.blocks import Contents, row_of
from gasvm_gpu.files.cells import text_of
from gasvm_gpu.files.columns import find_column
from gasvm_gpu.files.layout import Layout
from gasvm_gpu.files.limits import check_bytes, check_shape
from gasvm_gpu.files.source import SHEET, Source

_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')


def read(source: Source) -> Contents:
    with source.parsing("a workbook", "; if it is an archive, unpack it; if it has a password, remove that") as stream:
        _check_size(stream, source.name)
        stream.seek(0)
        sheet = _chosen_sheet(CalamineWorkbook.from_filelike(stream), source)
    rows = islice(enumerate(sheet.iter_rows() if sheet.height else (), 1), source.options.skip_rows, None)
    records = ((number, row_of(list(map(_cell_text, values))) + "\n") for number, values in rows)
    return Layout(records, source, "row").contents()


def _check_size(stream: IO[bytes], file: str) -> None:
    """Refuse a sheet that is too large before it is loaded, since that fills in its empty cells too."""
    if not zipfile.is_zipfile(stream):
        return
    with zipfile.ZipFile(stream) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()), file)
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = _LAST_CELL.search(member.read(4096)) if name.startswith("xl/worksheets/") else None
            if corner:
                n_columns = sum((letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1]))
                check_shape(int(corner[2]), n_columns, f"a sheet of {file}")


def _chosen_sheet(book: CalamineWorkbook, source: Source) -> CalamineSheet:
    if (given := source.options.sheet) is not None:
        return book.get_sheet_by_index(find_column(given, book.sheet_names, SHEET, source.name, noun="sheet"))
    worksheets = (about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet)
    visible = (about.name for about in worksheets if about.visible == SheetVisibleEnum.Visible)
    sheets = [sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.height]
    if not sheets:
        raise source.error("is empty: no visible sheet has any cells; name a hidden one with ", SHEET)
    # The first sheet that is more than a few notes
    largest = max(sheet.height * sheet.width for sheet in sheets)
    chosen = next(sheet for sheet in sheets if sheet.height * sheet.width >= largest / 4)
    if len(sheets) > 1:
        others = [sheet.name for sheet in sheets if sheet is not chosen]
        source.notices.add(f"read sheet {quoted(chosen.name)}, not {listed(others)}; ", SHEET, " chooses another")
    return chosen


def _cell_text(value: object) -> str:
    text = text_of(value)
    # A stored 1.234 is known not to be a thousand, whatever the cells that hold text look like.
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text
