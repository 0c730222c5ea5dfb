from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudenvs.traces.parsing.units import (
    CORES,
    MEMORY_GIB,
    MEMORY_MIB,
    NUMBER,
    POWER_W,
    TIME_S,
    parse_quantity,
)


@pytest.mark.parametrize(
    ("quantity", "expected", "spellings"),
    [
        (
            TIME_S,
            94637,
            ["1-02:17:17", "26:17:17", "1 day, 2:17:17", "1 days 02:17:17", "1d 2h17m17s", "P1DT2H17M17S"],
        ),
        (TIME_S, 5400, ["1.5 h", "90min", "1h30m", "PT1H30M", "5400 Seconds", "5.4e6 ms", "01:30:00.000"]),
        (
            MEMORY_GIB,
            16,
            ["16G", "16 GiB", "16gb", "16Gi", "16384M", "16 384 MiB", "17179869184 B", "0.015625T"],
        ),
        (MEMORY_MIB, 512, ["512Mi", "0.5 GiB", "512"]),
        (CORES, 0.5, ["500m", "500 millicores", ".5 cores", "0.5 vCPU", "\uff10.\uff15"]),
        (POWER_W, 1250, ["1250 W", "1250w", "1.25 kW", "1\xa0250 Watts", "1'250"]),
        (TIME_S, None, ["12:30", "1-02:17", "00:61:00", "-5 s", "5 parsecs", "P1M", "h", "1h 30"]),
        (POWER_W, None, ["150 GiB", "150 kWh", "1,250", "about 150", "100-150 W"]),
    ],
)
def test_each_spelling_has_the_expected_value(quantity, expected, spellings):
    assert {text: parse_quantity(text, quantity, Fraction(1), None) for text in spellings} == dict.fromkeys(
        spellings, expected
    )


@given(st.integers(0, 10**12))
def test_thousands_separators_follow_the_decimal_mark(cents):
    text = f"{cents / 100:,.2f}"
    assert parse_quantity(text, NUMBER, Fraction(1), ".") == cents / 100
    assert parse_quantity(text.translate(str.maketrans(",.", ".,")), NUMBER, Fraction(1), ",") == cents / 100
