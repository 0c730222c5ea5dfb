"""Matches the header of a user's table to known columns."""

import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from fractions import Fraction
from typing import NamedTuple

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.traces.parsing.units import NUMBER, Quantity, normalize_name

type ColumnMapping = Mapping[
    str, str | None
]  # `columns=`: the source's name for a column, or None to omit it

MIN_TYPO_SIMILARITY = 0.8
logger = logging.getLogger(__name__)


class ColumnMatch(NamedTuple):
    """The `position` of a column in a header, and the size of the `unit` that the header names, if any."""

    position: int
    unit: Fraction | None


@dataclass(frozen=True)
class Column:
    """A known column. Its patterns apply to header cells after `normalize_name`.

    Attributes:
        name: The documented name, which takes precedence over `synonyms`.
        quantity: The kind of its values.
        synonyms: Regular expressions for its other names, in order of precedence. A unit may follow each.
        similar: A regular expression that occurs in names that may mean this column.
        substitute: A column that makes this one unnecessary.
        synonym_unit: The unit under a synonym that names none, if it is not the base unit of `quantity`.
    """

    name: str
    quantity: Quantity = NUMBER
    synonyms: Sequence[str] = ()
    similar: str | None = None
    substitute: str | None = None
    synonym_unit: str = ""

    def find_matches(self, keys: Sequence[str]) -> list[ColumnMatch]:
        """Return the matches of the highest precedence among the normalized header cells `keys`."""
        name = normalize_name(self.name)
        if name in keys:
            return [ColumnMatch(position, None) for position, key in enumerate(keys) if key == name]
        for pattern in (name, *self.synonyms):
            regex = re.compile(f"(?:{pattern})(?:(?:in)?(?P<unit>{'|'.join(self.quantity.units)}))?")
            if matches := [
                ColumnMatch(position, self.quantity.find_unit(match["unit"] or self.synonym_unit))
                for position, key in enumerate(keys)
                if (match := regex.fullmatch(key))
            ]:
                return matches
        return []

    def find_mapped_matches(self, keys: Sequence[str], source_name: str) -> list[ColumnMatch]:
        """Return the matches for `source_name`. Its last word may be a unit that the header cell lacks."""
        words = re.findall(r"[^\W_]+|%", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", source_name)) or [""]
        unit, key = self.quantity.find_unit(words[-1]), normalize_name(source_name)
        if unit and key not in keys:
            key = normalize_name("".join(words[:-1]))
        return [ColumnMatch(position, unit) for position in range(len(keys)) if keys[position] == key]

    def is_similar(self, key: str) -> bool:
        """Return whether the normalized header cell `key` may be a misspelling or a synonym."""
        name = normalize_name(self.name)
        if self.similar is None or re.search(self.similar, key):
            return self.similar is not None
        is_comparable = key[:1] == name[0] and abs(len(key) - len(name)) <= 1
        return is_comparable and SequenceMatcher(None, key, name).ratio() >= MIN_TYPO_SIMILARITY


@dataclass(frozen=True)
class Schema:
    """The known `columns` of one `kind` of table, the `required` ones, and the user's `mapping`.

    `option` is what error messages call the mapping.
    """

    kind: str
    columns: Sequence[Column]
    required: Sequence[str]
    mapping: ColumnMapping
    option: str = "columns= (--columns)"

    def __post_init__(self) -> None:
        if not isinstance(self.mapping, Mapping):
            raise InputError(
                f"columns must map our names to yours, like {{'arrival': 'sent'}}, not {self.mapping!r:.60}."
            )
        names = [column.name for column in self.columns]
        for name in self.mapping:
            if name not in names:
                raise make_unknown_choice_error("key of columns", name, names)

    def find_matches(self, header: Sequence[str]) -> dict[str, list[ColumnMatch]]:
        """Return the matches in `header` by column. A cell that is mapped loses its usual meaning."""
        keys = [normalize_name(cell) for cell in header]
        matches = {
            column.name: column.find_mapped_matches(keys, str(source_name))
            for column in self.columns
            if (source_name := self.mapping.get(column.name)) is not None
        }
        for match in (match for column_matches in matches.values() for match in column_matches):
            keys[match.position] = ""
        for column in self.columns:
            if column.name not in self.mapping:
                matches[column.name] = column.find_matches(keys)
        return {column.name: matches[column.name] for column in self.columns if matches.get(column.name)}

    def match_header(self, source: object, header: Sequence[str], hint: str = "") -> dict[str, ColumnMatch]:
        """Return the one match of each known column in `header`, and log the cells that are ignored.

        Raises:
            InputError: If a column of `source` is ambiguous, or is absent while it is required or a similar
                name is present. `hint` is added to the message for a required column.
        """
        matches = self.find_matches(header)
        for column in self.columns:
            name, cells = column.name, [header[match.position] for match in matches.get(column.name, ())]
            if len(cells) > 1 and column.substitute in matches:
                del matches[name]
            elif len(cells) > 1:
                raise InputError(
                    f"{source} has two columns for {name}: {cells[0]!r} and "
                    f"{cells[1]!r}. Remove one, or choose with {self.option}."
                )
        used_positions = {match.position for (match,) in matches.values()}
        ignored = [cell for position, cell in enumerate(header) if cell and position not in used_positions]
        similar_cells = {
            column.name: next((cell for cell in ignored if column.is_similar(normalize_name(cell))), None)
            for column in self.columns
            if column.name not in self.mapping and column.substitute not in matches
        }
        mapped = [name for name, source_name in self.mapping.items() if source_name is not None]
        for name in (*mapped, *self.required):
            if name not in matches and (name in mapped or name in similar_cells or name in self.mapping):
                suggestion = f" Did you mean {cell!r}?" if (cell := similar_cells.get(name)) else ""
                raise InputError(
                    f"{source} has no column {self.mapping.get(name) or name!r}; it has "
                    f"{', '.join(header)[:200]!r}.{suggestion} Name yours with {self.option}.{hint}"
                )
        for name, cell in similar_cells.items():
            if cell and name not in matches:
                raise InputError(
                    f"{source} has no column {name!r}, but has the similar {cell!r}. Rename it, or pass "
                    f"{self.option} with {name}={cell!r} to use it, or with {name}=None to ignore it."
                )
            if cell:
                used_cell = header[matches[name][0].position]
                warnings.warn(
                    f"{source}: read {name} from the column {used_cell!r}, not from {cell!r}.", stacklevel=2
                )
        if ignored:
            logger.info("%s: ignored the columns %s.", source, ", ".join(map(repr, ignored))[:200])
        return {name: match for name, (match,) in matches.items()}
