"""A DuckDB table of text cells, with validated conversions that report the file, row and column."""

import glob
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.units import NUMBER, DecimalMark, Quantity, parse_quantity

SPARE_COLUMN_COUNT = 4  # read past a table's width, since DuckDB ignores cells that it has no column for
DUCKDB_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "1GB",  # DuckDB spills to the temporary directory beyond it.
    "threads": 2,  # Each thread needs its share of the memory limit.
}
# Matches the label of a totals row among cells joined by tabs. "Average" counts only in the first cell.
TOTALS_LABEL = (
    r"(?i)(^|\t) *((grand |sub-?)?totals?([ :(][^\t]*)?|[^\t]* totals?:?|summe:?|sum:?|gesamt:?) *(\t|$)"
    r"|^ *(average|avg|mean):? *(\t|$)"
)


@contextmanager
def open_table(columns: Sequence[str]) -> Iterator[Table]:
    """Yield an empty table with the text `columns`, in a temporary database."""
    with (
        TemporaryDirectory(prefix="cloudenvs-") as spill_directory,
        duckdb.connect(config=DUCKDB_CONFIG | {"temp_directory": spill_directory}) as db,
    ):
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield Table(db, columns)


class Table:
    """Rows of text in the DuckDB table `cells`, in file order.

    The `parse_*` and `encode_*` methods validate a column and return the SQL for its values. Only names from
    this package enter SQL; paths and cells are bound as parameters.

    Attributes:
        db: The connection.
        columns: The names of the text columns.
        source_names: What the source calls each column, for error messages.
        units: For each column whose header names a unit, its size.
        decimal_mark: The result of `detect_decimal_mark`.
        files: The sources of the rows, in order.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, columns: Sequence[str]) -> None:
        self.db = db
        self.columns = columns
        self.source_names: dict[str, str] = {}
        self.units: dict[str, Fraction | None] = {}
        self.decimal_mark: DecimalMark = None
        self.files: list[Path | str] = []
        definitions = ", ".join(f'"{column}" TEXT' for column in columns)
        db.execute(f"""
            CREATE TABLE cells
            (file INTEGER, row BIGINT, surplus TEXT, merged_line TEXT, totals_label TEXT, {definitions})""")

    def append_text(
        self,
        file: Path,
        positions: Mapping[str, int],
        width: int,
        delimiter: str,
        skip_count: int = 0,
        *,
        quote: str = '"',
        find_totals: bool = False,
    ) -> None:
        """Append the non-empty rows of a delimited file.

        Args:
            file: The file, which may be compressed with gzip.
            positions: The position of each column in a row.
            width: The number of cells in a row.
            delimiter: The character between cells.
            skip_count: The number of rows above the data.
            quote: The character around cells that hold a delimiter, or "" if there is none.
            find_totals: Whether to fill the column `totals_label`.
        """
        cells = ", ".join(f"c{position}" for position in range(width))
        spare_cells = ", ".join(f"c{position}" for position in range(width, width + SPARE_COLUMN_COUNT))
        # An unclosed quote merges the rows after it into one cell: look for a line that could be a row.
        merged_row = rf"[\r\n](([^\r\n{delimiter}]*[{delimiter}]){{{max(positions.values())}}}.*)"
        # Nothing is left to DuckDB's sniffer, which may silently skip rows as preamble or comments.
        query = f"""
            INSERT INTO cells BY NAME
            SELECT {len(self.files)} AS file, n - {skip_count} AS row, {_select_cells(positions)},
                nullif(trim(concat({spare_cells})), '') AS surplus,
                if(contains(line, chr(10)) OR contains(line, chr(13)),
                    nullif(regexp_extract(line, '{merged_row}', 1), ''), NULL) AS merged_line,
                {_select_totals_label("line") if find_totals else "NULL"} AS totals_label
            FROM (
                SELECT row_number() OVER () AS n, concat_ws(chr(9), {cells}) AS line, *
                FROM read_csv($path, delim = $delimiter, columns = $columns, auto_detect = false,
                    header = false, quote = $quote, escape = $quote, null_padding = true, strict_mode = false,
                    parallel = false, hive_partitioning = false, compression = $compression)
            )
            WHERE n > {skip_count} AND (c0 >= '0' OR trim(concat({cells}, {spare_cells})) <> '')"""
        parameters = {
            "path": glob.escape(str(file.absolute())),
            "delimiter": delimiter,
            "quote": quote,
            "columns": {f"c{position}": "TEXT" for position in range(width + SPARE_COLUMN_COUNT)},
            "compression": "gzip" if file.suffix.lower() == ".gz" else "none",
        }
        try:
            self.db.execute(query, parameters)
        except duckdb.Error as error:
            cause = str(error).splitlines()[0][:160]
            raise InputError(f"Cannot read {file} as CSV text in UTF-8 ({cause}).") from error
        in_file = f"file = {len(self.files)}"
        self.files.append(file)
        self.source_names |= {"surplus": "past the last", "merged_line": "with several lines"}
        self.validate_rows(
            f"NOT {in_file} OR surplus IS NULL", "surplus", f"the table has only {width} columns"
        )
        self.validate_rows(f"NOT {in_file} OR merged_line IS NULL", "merged_line", "a quote is not closed")

    def append_frame(self, source: Path | str, frame: pd.DataFrame, positions: Mapping[str, int]) -> None:
        """Append the columns at `positions` of `frame`, which is labeled by position, from `source`."""
        text_columns = "".join(f", c{label}" for label, dtype in frame.dtypes.items() if dtype.kind == "O")
        filled_columns = ", ".join(f"c{label}" for label in frame.columns)
        self.db.register("frame", frame.add_prefix("c").assign(row=np.arange(1, len(frame) + 1)))
        self.db.execute(f"""
            INSERT INTO cells BY NAME
            SELECT {len(self.files)} AS file, row, {_select_cells(positions)},
                {_select_totals_label(f"concat_ws(chr(9), NULL{text_columns})")} AS totals_label
            FROM frame WHERE list_bool_or([{filled_columns.replace(",", " IS NOT NULL,")} IS NOT NULL])""")
        self.files.append(source)

    def append_cells(self, source: Path | str, column: str, cells: Sequence[str]) -> None:
        """Append `cells` from `source` to one `column`."""
        query = f"""
            INSERT INTO cells BY NAME
            SELECT {len(self.files)} AS file, row, nullif(cell, '') AS "{column}"
            FROM unnest($cells::JSON::TEXT[]) WITH ORDINALITY AS given(cell, row)"""
        self.files.append(source)
        self.db.execute(query, {"cells": json.dumps(cells)})  # Binding a list would convert it cell by cell.

    def delete_rows(self, condition: str) -> int:
        """Delete the rows for which the SQL `condition` is true, and return their count."""
        return int(self.db.execute(f"DELETE FROM cells WHERE {condition}").fetchall()[0][0])

    def clear(self) -> None:
        """Delete all rows, so that a long trace need not be held as text at once."""
        self.db.execute("TRUNCATE cells")

    def detect_decimal_mark(self, columns: Sequence[str]) -> None:
        """Set `decimal_mark` if a cell in `columns` shows it, as 12,5 and 1,250.5 do but 1,250 does not."""
        if not any(self.count_rows(f"contains(\"{column}\", ',')") for column in columns):
            return
        marks: tuple[tuple[DecimalMark, str], ...] = ((",", "."), (".", ","))
        for mark, other in marks:
            decimal = rf"-?\d[\d{other} \x{{a0}}\x{{202f}}]*[{mark}]\d+([^\d.,:][^.,]*)?"
            grouped = rf"[1-9]\d?\d?[{mark}]\d\d\d([^\deE].*)?"
            twice_grouped = rf"[1-9]\d?\d?([{other}]\d\d\d){{2,}}"
            shows_mark = "regexp_full_match({0}, '{1}|{3}') AND NOT regexp_full_match({0}, '{2}')"
            if any(
                self.count_rows(shows_mark.format(f'"{column}"', decimal, grouped, twice_grouped))
                for column in columns
            ):
                self.decimal_mark = mark
                return

    def parse_numbers(
        self,
        column: str,
        quantity: Quantity = NUMBER,
        default_unit: Fraction | None = None,
        *,
        optional: bool = False,
        signed: bool = False,
    ) -> str:
        """Validate a column of finite numbers, and return the SQL for their values in the base unit.

        Args:
            column: The column's name.
            quantity: The units that cells may have.
            default_unit: The size of the unit of a number without one, unless the header names it.
            optional: Whether to accept empty cells, as NULL.
            signed: Whether to accept negative numbers.
        """
        cell, unit = f'"{column}"', self.units.get(column) or default_unit or Fraction(1)
        text = f"translate({cell}, ',.', '.,')" if self.decimal_mark == "," else cell
        number = f"TRY_CAST({text} AS DOUBLE)"
        value = number if unit == 1 else f"({number} * {unit.numerator} / {unit.denominator})"
        # DuckDB converts plain numbers. Python converts each distinct other spelling once.
        query = f"SELECT DISTINCT {cell} FROM cells WHERE {cell} IS NOT NULL AND {number} IS NULL"
        if spellings := [spelling for (spelling,) in self.db.execute(query).fetchall()]:
            values = [parse_quantity(spelling, quantity, unit, self.decimal_mark) for spelling in spellings]
            self.db.execute(
                f"""CREATE OR REPLACE TABLE "{column} values" AS
                SELECT unnest(?::JSON::TEXT[]) AS spelling, unnest(?::JSON::DOUBLE[]) AS value""",
                [json.dumps(spellings), json.dumps(values)],
            )
            value = f'coalesce({value}, (SELECT value FROM "{column} values" WHERE spelling = {cell}))'
        condition = f"{value} BETWEEN {'-1.7e308' if signed else 0} AND 1.7e308"
        example = "1234,5 as elsewhere in the table" if self.decimal_mark == "," else quantity.example
        message = f"expected a finite number{'' if signed else ' of at least 0'}, written like {example}"
        self.validate_rows(f"{condition} OR {cell} IS NULL" if optional else condition, column, message)
        return value

    def parse_integers(self, column: str, maximum: int = 2**63 - 1) -> str:
        """Validate a `column` of integers from 0 to `maximum`, and return the SQL for their exact values."""
        value = f"TRY_CAST({column} AS BIGINT)"
        condition = f"{value} BETWEEN 0 AND {maximum} AND {column} NOT LIKE '%.%'"  # The cast rounds.
        self.validate_rows(condition, column, f"expected an integer from 0 to {maximum}")
        return value

    def encode_labels(self, column: str) -> str:
        """Return the SQL for the integers in `column`, or else its labels' ranks, ignoring letter case."""
        cell = f'"{column}"'
        self.validate_rows(f"{cell} IS NOT NULL", column, "expected a label")
        integer = f"TRY_CAST({cell} AS BIGINT)"
        if not self.count_rows(f"({cell} IN ({integer}::TEXT, {integer} || '.0')) IS NOT TRUE"):
            return integer
        return f"dense_rank() OVER (ORDER BY lower(nfc_normalize(replace({cell}, chr(160), ' ')))) - 1"

    def validate_rows(self, condition: str, column: str, message: str) -> None:
        """Raise `InputError` with `message` for `column` of the first row where `condition` is not true."""
        self._reject_row(f"WHERE ({condition}) IS NOT TRUE ORDER BY rowid LIMIT 1", column, message)

    def validate_values(self, is_valid: NDArray[np.bool_], column: str, message: str) -> None:
        """Raise `InputError` with `message` for `column` of the first row where `is_valid` is false."""
        if not is_valid.all():
            self._reject_row(f"ORDER BY rowid LIMIT 1 OFFSET {is_valid.argmin()}", column, message)

    def fetch_arrays(self, query: str) -> dict[str, Any]:
        """Return the result of `query` as NumPy arrays by name."""
        return self.db.execute(query).fetchnumpy()

    def fetch_values(self, expression: str) -> NDArray[Any]:
        """Return the SQL `expression` for each row, in order. A NULL among floats becomes NaN."""
        values = self.fetch_arrays(f"SELECT {expression} AS value FROM cells ORDER BY rowid")["value"]
        return np.ma.filled(values, np.nan)

    def count_rows(self, condition: str = "true") -> int:
        """Return the number of rows for which the SQL `condition` is true."""
        return int(self.db.execute(f"SELECT count(*) FROM cells WHERE {condition}").fetchall()[0][0])

    def _reject_row(self, selection: str, column: str, message: str) -> None:
        for file_index, row, cell in self.db.execute(
            f'SELECT file, row, "{column}" FROM cells {selection}'
        ).fetchall():
            problem = "is empty" if cell is None else f"has {cell[:40]!r}"
            name = self.source_names.get(column, column)
            raise InputError(f"{self.files[file_index]}, data row {row}, column {name} {problem}: {message}.")


def _select_cells(positions: Mapping[str, int]) -> str:
    return ", ".join(
        f"nullif(trim(c{position}::TEXT), '') AS \"{name}\"" for name, position in positions.items()
    )


def _select_totals_label(line: str) -> str:
    label = f"trim(regexp_extract({line}, '{TOTALS_LABEL}'), chr(9) || ' ')"
    return f"if(regexp_matches({line}, '{TOTALS_LABEL}'), {label}, NULL)"
