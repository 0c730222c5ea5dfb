import numpy as np
import pandas as pd
import pytest

from cloudenvs import InputError, load_trace


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, **options):
        (tmp_path / "cpu.csv").write_bytes(text.encode())
        return load_trace(tmp_path / "cpu.csv", "usage-csv", **options)

    return load_text


@pytest.mark.parametrize(
    ("text", "interval"),
    [
        ("web,db\n57,12.5\n7,0\n", 300),
        ("\ufeffCPU of March\r\n\r\nweb;db;\r\n57;12,5;\r\n;;\r\n7;0;\r\n", 300),
        ('"web"\t"db"\n57%\t12.5 %\n7%\t0%', 300),
        (",web,db\n0,57,12.5\n1,7,0\n", 300),
        ("web,Time,db\n57,0,12.5\n7,60,0\n", 60),
        ("time (min),web,db\n0,57,12.5\n2,7,0\n", 120),
        ("timestamp,web,db\n2024-01-31T09:01:00Z,7,0\n2024-01-31T09:00:00Z,57,12.5\n", 60),
        (",web,db\n2024-01-31 09:00,57,12.5\n2024-01-31 09:10,7,0\n", 600),
        ("Time;Date;web;db\n23:55;31.01.2024;57;12,5\n00:05;01.02.2024;7;0\n", 600),
        ("time,web,db\n23:59,57,12.5\n0:00,7,0\n", 60),
    ],
)
def test_a_table_reads_alike_however_it_is_saved(load_text, text, interval):
    usage = load_text(text)
    assert (usage.names, usage.interval) == (("web", "db"), interval)
    assert usage.utilization.tolist() == [[0.57, 0.07], [0.125, 0]]


def test_one_column_may_have_a_title_and_a_given_interval(load_text):
    usage = load_text("March\nweb\n57\n7\n", interval=10)
    assert (usage.names, usage.interval, usage.utilization.tolist()) == (("web",), 10, [[0.57, 0.07]])


@pytest.mark.parametrize("index", [False, True])
def test_thousands_of_columns_keep_their_order(load_text, index):
    percents = np.random.default_rng(0).integers(0, 101, (20, 5000))
    assert np.array_equal(load_text(pd.DataFrame(percents).to_csv(index=index)).utilization, percents.T / 100)


def test_several_files_follow_each_other_in_time(tmp_path):
    (tmp_path / "a.csv").write_text("time,web,db\n0,1,2\n301,3,4\n")
    (tmp_path / "b.csv").write_text("db,web,time\n6,5,600\n8,7,900\n")
    usage = load_trace(tmp_path, "usage-csv")
    assert (usage.interval, usage.utilization[0].tolist()) == (300, [0.01, 0.03, 0.05, 0.07])
    (tmp_path / "c.csv").write_text("time,other\n1200,1\n")
    with pytest.raises(InputError, match="different columns"):
        load_trace(tmp_path, "usage-csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("web,db\n", "0 data row"),
        ("5,6\n1,2\n3,4\n", "has no header"),
        ("web,web\n1,2\n3,4\n", "two columns named 'web'"),
        ("web,db\n1,2\n3,#REF!\n", "data row 2, column db has '#REF!'"),
        ("web,db\n1,2\n3,2400\n", "column db has '2400': expected a percentage"),
        ("web,db\n1,2\n3,4\n5,6,7\n", "data row 3 has 3 cells"),
        ("time,web\n0,1\n60,1\n150,1\n", "90 s apart.*interval="),
        ("time,web\n45352.375,1\n45352.378,1\n", "time_unit="),
        ("time,web\n1706691600000,1\n1706691900000,1\n", "time_unit="),
        ("time,web\n0,1\n0,2\n", "two values"),
        ("time,web\n0,1\nsoon,1\n", "data row 2, column time has 'soon'"),
    ],
)
def test_an_unusable_table_is_rejected(load_text, text, message):
    with pytest.raises(InputError, match=message):
        load_text(text)


def test_a_column_of_remarks_is_no_vm(tmp_path):
    (tmp_path / "a.csv").write_text("web,Remarks,db\n50,checked,25\n10,,0\n")
    usage = load_trace(tmp_path, "usage-csv")
    assert (usage.names, usage.utilization.tolist()) == (("web", "db"), [[0.5, 0.1], [0.25, 0]])
