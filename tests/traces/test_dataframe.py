import json

import duckdb
import pandas as pd
import pytest

from cloudenvs.errors import InputError
from cloudenvs.traces import Jobs, load_trace

COLUMNS = {"arrival": "Sent at", "duration": "cpu", "group": 'the "team"'}
EXPECTED = Jobs(arrival=[90, 0], duration=[0.1 + 0.2, 4], group=[1, 0])


@pytest.fixture
def frame():
    sent = pd.to_datetime(["2024-01-31 09:01:30", "2024-01-31 09:00:00"]).tz_localize("Asia/Tokyo")
    return pd.DataFrame({"Sent at": sent, "cpu": [0.1 + 0.2, 4], 'the "team"': ["web", "db"]}, index=[7, 7])


def test_a_frame_its_csv_and_its_parquet_are_the_same_trace(tmp_path, frame):
    frame.to_csv(tmp_path / "jobs.csv")
    duckdb.from_df(frame).write_parquet(str(tmp_path / "jobs[1].parquet"))
    for source in (frame, frame.set_index("Sent at"), tmp_path / "jobs.csv", tmp_path / "jobs[1].parquet"):
        assert load_trace(source, columns=COLUMNS).checksum == EXPECTED.checksum


def test_timedeltas_are_read_as_seconds(tmp_path):
    frame = pd.DataFrame({"arrival": [0], "duration": pd.to_timedelta(["90s"])})
    note = json.dumps({"columns": [{"field_name": "duration", "numpy_type": "timedelta64[ms]"}]})
    rows = "SELECT 0 AS arrival, 90000::BIGINT AS duration"
    duckdb.execute(f"COPY ({rows}) TO '{tmp_path}/a.parquet' (KV_METADATA {{pandas: '{note}'}})")
    assert load_trace(frame).duration.tolist() == load_trace(tmp_path).duration.tolist() == [90]


@pytest.mark.parametrize("value", [-1, None, float("inf"), "soon"])
def test_a_bad_cell_is_rejected_under_the_users_name_for_its_column(frame, value):
    with pytest.raises(InputError, match="DataFrame, data row 2, column cpu"):
        load_trace(frame.assign(cpu=[1, value]), columns=COLUMNS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no column 'arrival'; it has 'Sent at, cpu"),
        ({"columns": COLUMNS | {"memory": "ram"}}, "no column 'ram'"),
        ({"columns": {"arival": "Sent at"}}, "Did you mean 'arrival'"),
        ({"columns": "arrival=Sent at"}, "must map our names to yours"),
        ({"columns": COLUMNS, "format": "swf"}, "swf takes no columns"),
        ({"format": "swf"}, "swf takes a path"),
    ],
)
def test_wrong_options_are_rejected_with_the_cause(frame, options, message):
    with pytest.raises(InputError, match=message):
        load_trace(frame, **options)


def test_a_corrupt_parquet_file_is_rejected(tmp_path):
    (tmp_path / "a.parquet").write_text("arrival,duration\n0,1\n")
    with pytest.raises(InputError, match="as Parquet"):
        load_trace(tmp_path)
