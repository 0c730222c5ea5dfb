"""Opens a user's table, whether it is delimited text, Parquet, a workbook or a DataFrame."""

import glob
import json
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
lazy import pandas as pd
lazy from python_calamine import CalamineError, CellError, SheetTypeEnum, load_workbook

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.columns import Schema
from cloudenvs.traces.parsing.delimiter import (
    PREVIEW_ROW_COUNT,
    Preview,
    open_lines,
    preview_file,
    split_rows,
)
from cloudenvs.traces.parsing.table import DUCKDB_CONFIG

type TableSource = Path | pd.DataFrame
type FrameReader = Callable[[Collection[int]], pd.DataFrame]

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".ods")
MAX_WORKBOOK_MB = 200  # uncompressed
MAX_WORKBOOK_CELL_COUNT = 10_000_000  # including the empty cells between filled ones
SMALL_PARQUET_ROW_COUNT = 100_000  # Up to this, unused columns are read too: one may label a totals row.


@dataclass(frozen=True)
class Sheet:
    """A table whose header has been found.

    Attributes:
        source: The file, or the name that error messages use.
        preview: The first rows, as text.
        header_index: The index of the header in those rows.
        read_frame: Returns the rows below the header, with at least the columns at the given positions,
            labeled by position. None for delimited text, which is streamed.
    """

    source: Path | str
    preview: Preview
    header_index: int = 0
    read_frame: FrameReader | None = None

    @property
    def header(self) -> list[str]:
        """The column names, without the comment mark of a header such as `# arrival,duration`."""
        first, *others = self.preview.rows[self.header_index] or [""]
        return [re.sub(r"^(#+|//|%)\s*(?=\S)", "", first), *others]

    def iterate_rows(self) -> Iterator[Sequence[Any]]:
        """Yield the non-empty rows below the header. A row of text lacks its trailing empty cells."""
        if self.read_frame:
            yield from self.read_frame(range(len(self.header))).itertuples(index=False, name=None)
        else:
            with open_lines(Path(self.source)) as lines:
                yield from filter(
                    None, islice(split_rows(lines, self.preview.delimiter), self.header_index + 1, None)
                )


def open_sheet(source: TableSource, schema: Schema, frame_name: str = "DataFrame") -> Sheet:
    """Open `source` by its suffix, and find the header by `schema`. Errors call a DataFrame `frame_name`."""
    if not isinstance(source, Path):
        index_names = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = source.reset_index(index_names) if index_names else source
        if frame.index.dtype.kind in "mM" and schema.kind == "usage":
            frame = frame.reset_index(names="time", allow_duplicates=True)
        header = [str(name).strip() for name in frame.columns]
        return Sheet(
            frame_name, Preview("", [header]), 0, lambda _: _normalize_frame(frame, range(len(header)))
        )
    if source.suffix.lower() in PARQUET_SUFFIXES:
        return _open_parquet(source)
    if source.suffix.lower() in WORKBOOK_SUFFIXES:
        return _open_workbook(source, schema)
    preview = preview_file(source)
    return Sheet(source, preview, _find_header_index(preview, schema))


def _find_header_index(preview: Preview, schema: Schema) -> int:
    def count_known_columns(row: list[str]) -> int:
        # Matching every number in a row of thousands of VMs would take longer than reading the file.
        return len(schema.find_matches([cell for cell in row if cell.strip("0123456789.,")]))

    return preview.find_header_index(count_known_columns)


def _normalize_frame(frame: pd.DataFrame, positions: Collection[int]) -> pd.DataFrame:
    """Label the columns by `positions`, and convert those that are not numbers or datetimes to text."""
    frame = frame.set_axis(list(positions), axis="columns").reset_index(drop=True)
    for position, dtype in zip(positions, frame.dtypes, strict=True):
        if dtype.kind == "m":  # With its unit, so that `time_unit` does not apply.
            frame[position] = frame[position].dt.total_seconds().astype("string") + "s"
        elif dtype.kind not in "Miuf":
            frame[position] = frame[position].astype("string")
    return frame


def _open_parquet(file: Path) -> Sheet:
    def run_query(query: str) -> pd.DataFrame:
        try:
            with duckdb.connect(config=DUCKDB_CONFIG) as db:
                return db.execute(query, [glob.escape(str(file.absolute()))]).df()
        except duckdb.Error as error:
            raise InputError(
                f"Cannot read {file} as Parquet ({str(error).splitlines()[0][:160]})."
            ) from error

    def read_frame(positions: Collection[int]) -> pd.DataFrame:
        row_count = run_query(f"SELECT count(*) FROM {relation}").to_numpy().item()
        positions = range(len(header)) if row_count <= SMALL_PARQUET_ROW_COUNT else sorted(positions)
        frame = run_query(f"SELECT {', '.join(f'#{position + 1}' for position in positions)} FROM {relation}")
        # pandas stores a timedelta as an integer, and its unit in the metadata.
        for metadata in run_query(
            "SELECT decode(value) AS text FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
        ).text:
            for column in json.loads(metadata)["columns"]:
                if column["numpy_type"].startswith("timedelta64") and column["field_name"] in frame:
                    frame[column["field_name"]] = frame[column["field_name"]].astype(column["numpy_type"])
        return _normalize_frame(frame, positions)

    relation = "read_parquet(?, hive_partitioning = false)"
    header = [name.strip() for name in run_query(f"SELECT * FROM {relation} LIMIT 0").columns]
    return Sheet(file, Preview("", [header]), 0, read_frame)


def _open_workbook(file: Path, schema: Schema) -> Sheet:
    """Open the only worksheet that has a known column or, if none has, the only one that is not empty."""
    try:
        worksheets = _read_worksheets(file)
    except (zipfile.BadZipFile, CalamineError) as error:
        raise InputError(f"Cannot read {file} as a workbook ({str(error)[:160]}).") from error
    sheets = {name: _open_worksheet(file, rows, schema) for name, rows in worksheets.items() if rows}
    names = [name for name, sheet in sheets.items() if schema.find_matches(sheet.header)] or list(sheets)
    if not names:
        raise InputError(f"{file} is empty.")
    if len(names) > 1:
        raise InputError(
            f"{file} has tables in the worksheets {', '.join(map(repr, names))}. Save one as its own file, "
            f"or pass pandas.read_excel(path, sheet_name={names[0]!r})."
        )
    return sheets[names[0]]


def _read_worksheets(file: Path) -> dict[str, list[list[str]]]:
    """Return the non-empty rows of each worksheet, as text."""
    with zipfile.ZipFile(file) as archive:
        size_mb = sum(member.file_size for member in archive.infolist()) / 1e6
    if size_mb > MAX_WORKBOOK_MB:
        raise InputError(
            f"{file} extracts to {size_mb:,.0f} MB; the limit is {MAX_WORKBOOK_MB} MB. Save it as CSV."
        )
    worksheets, cell_count = {}, 0
    with load_workbook(file) as workbook:
        for name in (
            sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
        ):
            worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            cell_count += worksheet.height * worksheet.width
            if cell_count > MAX_WORKBOOK_CELL_COUNT:
                raise InputError(f"{file} spans over {MAX_WORKBOOK_CELL_COUNT:,} cells. Save it as CSV.")
            rows = ([*map(_format_cell, row)] for row in worksheet.to_python(preserve_errors=True))
            worksheets[name] = list(filter(any, rows))
    return worksheets


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else str(cell).strip()


def _open_worksheet(file: Path, rows: list[list[str]], schema: Schema) -> Sheet:
    first_rows = rows[:PREVIEW_ROW_COUNT]
    widths = [max(position + 1 for position, cell in enumerate(row) if cell) for row in first_rows]
    preview = Preview("", [row[:width] for row, width in zip(first_rows, widths, strict=True)])
    header_index = _find_header_index(preview, schema)
    body = pd.DataFrame(rows[header_index + 1 :], columns=range(len(rows[0])), dtype="string")
    return Sheet(file, preview, header_index, lambda _: body)
