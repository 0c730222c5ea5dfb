"""Parses numbers with units, such as 16G, 500m, 150 W and 1-02:17:17."""

import re
import unicodedata
from collections.abc import Mapping
from fractions import Fraction
from typing import Literal, NamedTuple

type DecimalMark = Literal[".", ","] | None  # None if the table does not show which it uses

DAY_S = 86_400


class Quantity(NamedTuple):
    """A kind of value: the size of each lower-case unit in `units`, and an `example` for error messages."""

    example: str
    units: Mapping[str, Fraction]

    def find_unit(self, text: str) -> Fraction | None:
        """Return the size of the unit that `text` names, or None."""
        return self.units.get(normalize_name(text))


def normalize_name(text: str) -> str:
    """Return `text` in lower case, with only its letters and digits. A percent sign becomes "pct"."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold().replace("%", "pct"))


def _define_quantity(example: str, sizes: Mapping[str, Fraction | int]) -> Quantity:
    return Quantity(
        example, {unit: Fraction(size) for units, size in sizes.items() for unit in units.split()}
    )


def _define_memory(base_exponent: int) -> Quantity:
    # Every prefix is binary, as in Slurm and in the sizes of memory modules.
    names = ["b byte bytes", *(f"{prefix} {prefix}b {prefix}i {prefix}ib" for prefix in "kmgtp")]
    sizes = {units: Fraction(1024) ** (exponent - base_exponent) for exponent, units in enumerate(names)}
    return _define_quantity("16, 16G or 512 MiB", sizes)


NUMBER = Quantity("1234.5", {})
MEMORY_GIB, MEMORY_MIB = _define_memory(3), _define_memory(2)
CORES = _define_quantity(
    "2, 0.5 or 500m",
    {"core cores cpu cpus vcpu vcpus": 1, "m milli millicore millicores mcpu": Fraction(1, 1000)},
)
POWER_W = _define_quantity("150, 150 W or 1.2 kW", {"w watt watts": 1, "kw kilowatt kilowatts": 1000})
MIPS = _define_quantity("2660 or 2.66 GHz", {"mips mhz": 1, "ghz": 1000})
PERCENT = _define_quantity("12.5 or 12.5%", {"pct percent": 1, "fraction ratio": 100})
TIME_S = _define_quantity(
    "90, 1.5 h, 2h30m or 1-02:17:17",
    {
        "ns nanosecond nanoseconds": Fraction(1, 10**9),
        "us μs microsecond microseconds": Fraction(1, 10**6),
        "ms msec millis millisecond milliseconds": Fraction(1, 1000),
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": DAY_S,
    },
)

_TERM = r"((?:[0-9][0-9.,' ]*[0-9]|[0-9]|\.[0-9]+)(?:e[-+]?[0-9]+)?) ?([^\W\d]*|%)"
_SINGLE_TERM, _TIME_TERM = re.compile(_TERM), re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([^\W\d]+) ?")
_GROUPED_DIGITS = re.compile(r"[1-9][0-9]{0,2}([,' ][0-9]{3})+(\.[0-9]*)?")
_CLOCK = re.compile(r"(?:([0-9]+)(?:-| days?[,.]? |d ))?([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_SWAP_MARKS = str.maketrans(",.", ".,")
_MAX_TEXT_LENGTH = 100


def parse_quantity(
    text: str, quantity: Quantity, bare_unit: Fraction, decimal_mark: DecimalMark
) -> float | None:
    """Return the value of `text` in the base unit of `quantity`, or None if it is invalid or ambiguous.

    Args:
        text: A non-negative number, with or without a unit.
        quantity: The units to accept.
        bare_unit: The size of the unit of a number that has none.
        decimal_mark: The table's decimal mark. The other mark separates thousands.
    """
    if len(text) > _MAX_TEXT_LENGTH:
        return None
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    if decimal_mark == ",":
        text = text.translate(_SWAP_MARKS)
    if not (term := _SINGLE_TERM.fullmatch(text)):
        return _parse_duration(text) if quantity is TIME_S else None
    digits, unit = term[1], quantity.find_unit(term[2]) if term[2] else bare_unit
    if _GROUPED_DIGITS.fullmatch(digits) and (decimal_mark or "," not in digits):
        digits = re.sub("[,' ]", "", digits)
    try:
        return None if unit is None else float(digits) * unit.numerator / unit.denominator
    except ValueError:
        return None


def _parse_duration(text: str) -> float | None:
    """Parse [D-]H:MM:SS, terms such as 2h30m, or ISO 8601. 12:30 is ambiguous, so it is invalid."""
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = map(float, clock.groups("0"))
        return days * DAY_S + hours * 3600 + minutes * 60 + seconds
    text = re.sub(r"^p([0-9]+d)?(?:t|$)", r"\1", text)
    terms = _TIME_TERM.findall(text)
    if not terms or _TIME_TERM.sub("", text) or any(unit not in TIME_S.units for _, unit in terms):
        return None
    return float(sum(Fraction(digits) * TIME_S.units[unit] for digits, unit in terms))
