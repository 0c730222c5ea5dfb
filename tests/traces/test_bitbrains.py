import gzip
import pickle
import zipfile

import numpy as np
import pytest

from cloudenvs.errors import InputError
from cloudenvs.traces import load_trace
from cloudenvs.traces.formats import bitbrains

HEADER = (
    "Timestamp [ms];\tCPU cores;\tCPU capacity provisioned [MHZ];\tCPU usage [MHZ];\tCPU usage [%]"
    + ";\tx" * 6
)


def format_series(samples, start=1376314846):
    rows = (f"{start + time};\t0;\t0;\t0;\t{cpu}" + ";\t6.7E7" * 6 for time, cpu in samples.items())
    return "\n".join([HEADER, *rows])


def test_the_real_archive_gives_the_reference_values(shared):
    usage = load_trace(shared / "traces/bitbrains/fastStorage.tar.gz", "bitbrains")
    assert (usage.utilization.shape, usage.report.dropped, usage.report.filled) == ((30, 576), {}, 2)
    assert usage.names[:3] == ("1", "42", "83")
    sizes = usage.vm_sizes  # The first row of 1.csv has 4 cores, 11703.99824 MHz and 6.7108864E7 KB.
    assert (sizes.names, sizes.cores[0], sizes.memory_mb[0]) == (usage.names, 4, 65536)
    assert sizes.core_mips[0] == pytest.approx(2926, rel=1e-3)
    assert usage.utilization.max() == pytest.approx(1.04625)
    assert usage.utilization.mean() == pytest.approx(0.10657160, abs=2e-5)  # with 2 samples more


@pytest.mark.parametrize(
    ("suffix", "encode"),
    [
        (".csv", str.encode),
        (".csv", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        (".csv", lambda text: text.replace(";\t", ",").encode()),
        (".csv", lambda text: text.partition("\n")[2].encode()),
        (".csv.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_vms_start_and_end_together_and_every_change_is_counted(tmp_path, suffix, encode):
    vms = {
        "10": format_series({0: 10, 299: 20, 901: 104}),
        "2": format_series({0: 1, 300: 2, 310: 4, 600: 5, 900: 6, 1200: 7}, start=1377786792),
        "3": format_series({0: 50, 300: 50}),
    }
    for name, text in vms.items():
        (tmp_path / f"{name}{suffix}").write_bytes(encode(text))
    usage = pickle.loads(pickle.dumps(load_trace(tmp_path, "bitbrains")))
    assert usage.names == ("2", "10")
    np.testing.assert_allclose(usage.utilization * 100, [[1, 3, 5, 6], [10, 20, 20, 104]])
    assert usage.summary().endswith(
        "dropped 1 VMs shorter than the rest, 1 rows past the common end; filled in 1 missing sample"
    )


def test_an_archive_gives_its_months_unless_it_is_too_large(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "rnd.zip", "w") as archive:
        for month in (7, 8):
            archive.writestr(f"rnd/2013-{month}/1.csv", format_series({0: month, 300: 0}))
    months = load_trace(tmp_path / "rnd.zip", "bitbrains")
    assert {name: usage.utilization[0, 0] for name, usage in months.items()} == {
        "2013-7": 0.07,
        "2013-8": 0.08,
    }
    monkeypatch.setattr(bitbrains, "MAX_EXTRACTED_MB", 0.001)
    with pytest.raises(InputError, match="extracts to over"):
        load_trace(tmp_path / "rnd.zip", "bitbrains")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "not a Bitbrains series"),
        (HEADER, "no rows"),
        (format_series({0: 1, 300: -1}), r"1.csv, data row 2, column CPU usage \[%\]"),
        (format_series({0: 1}) + "\n13763;\t1", "data row 2 is truncated"),
        (format_series({0: 1}) + "\nnoon;\t1;\t1;\t1;\t1", "data row 2, column Timestamp has 'noon'"),
        (format_series({0: 1, 10**15: 1}), "may have 100,000,000"),
    ],
)
def test_a_wrong_series_is_rejected_with_the_cause(tmp_path, text, message):
    (tmp_path / "1.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_trace(tmp_path, "bitbrains")
