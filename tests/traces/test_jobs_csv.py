import pytest

from cloudenvs.errors import InputError
from cloudenvs.traces import load_trace

CLEAN = "arrival,duration,cpu,memory,group\n7,1400.75,2,0.5,web\n0,12.5,1,4,étl\n7,60,0,1,web\n"


@pytest.fixture
def load_text(tmp_path):
    def load_text(text):
        (tmp_path / "jobs.csv").write_bytes(text.encode())
        return load_trace(tmp_path / "jobs.csv")

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("arrival,duration", '"Arrival","DURATION"'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ',"a note,\nin two lines"\n'),
        CLEAN.replace("\n", "\n\n  \n,,,,\n"),
        "Jobs, March\n\nExported by;me\n" + CLEAN,
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(load_text, text):
    jobs = load_text(text)
    assert jobs.arrival.tolist() == [0, 7, 7]
    assert jobs.duration.tolist() == [12.5, 1400.75, 60]
    assert jobs.cpu.tolist() == [1, 2, 0]
    assert jobs.memory.tolist() == [4, 0.5, 1]
    assert jobs.group.tolist() == [1, 0, 0]
    assert (jobs.report.kept, jobs.report.dropped) == (3, {})


def test_absent_columns_are_none(load_text):
    jobs = load_text("duration,arrival\n5,1\n6,2\n")
    assert (jobs.duration.tolist(), jobs.cpu, jobs.memory) == ([5, 6], None, None)


def test_a_no_break_space_does_not_split_a_group(load_text):
    assert load_text("arrival,duration,group\n0,1,web app\n1,1,Web\xa0app\n2,1,etl\n").group.tolist() == [
        1,
        1,
        0,
    ]


def test_integer_groups_keep_all_their_digits(load_text):
    assert load_text(f"arrival,duration,group\n0,1,{2**62 + 1}\n0,1,7\n").group.tolist() == [2**62 + 1, 7]


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("2024-03-13 00:00:30", "2024-03-12"),
        ("2024-03-13T02:00:30+02:00", "2024-03-12T00:00:00Z"),
        ("13/03/2024 00:00:30", "12/03/2024 00:00"),
        ("3/13/2024 12:00:30 AM", "3/12/2024"),
        ("13.03.2024 00:00:30", "12.03.2024"),
        ("13 Mar 2024 00:00:30", "12 Mar 2024"),
    ],
)
def test_dates_become_seconds_since_the_earliest(load_text, later, earlier):
    jobs = load_text(f"arrival,duration\n{later},1\n{earlier},2\n")
    assert (jobs.arrival.tolist(), jobs.duration.tolist()) == ([0, 86430], [2, 1])


def test_arrivals_that_may_be_spreadsheet_days_need_a_time_unit(load_text):
    with pytest.raises(InputError, match=r"day numbers.*time_unit="):
        load_text("arrival,duration\n45352.375,1\n45353.5,1\n")


@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize("cell", ["-1", "", "nan", "inf", "1e999", "n/a", "# 3", '"1,400"'])
def test_a_bad_value_is_rejected_with_its_file_row_and_column(load_text, column, cell):
    names = ["arrival", "duration", "cpu", "memory"]
    row = ",".join(cell if index == column else "1" for index in range(4))
    with pytest.raises(InputError, match=f"jobs.csv, data row 2, column {names[column]} "):
        load_text(f"Title\n{','.join(names)}\n1,1,1,1\n{row}\n1,1,1,1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arrival,duration\n", "no rows"),
        ("arrival;length\n0;1\n", "no column 'duration'.*Did you mean 'length'"),
        ("arrival,duration,Duration\n0,1,2\n", "two columns for duration"),
        ("arrival,duration\n0,1\n2\n", "row 2, column duration is empty"),
        ("arrival,duration\n0,12,5\n", "row 1.*only 2 columns"),
        ("arrival,duration\n0,12,,5\n", "row 1.*only 2 columns"),
        ('arrival,duration,note\n0,1,"open\n2,3,x\n', "row 1.*quote is not closed"),
        ('arrival,duration,note\n0,1,"open\n2,3,"x"\n4,5,y\n', "row 1.*quote is not closed"),
        ("arrival;duration\n0;12,5\n1;1.4\n", "row 2, column duration has '1.4'"),
        ("arrival,duration,group\n0,1,a\n0,1,\n", "row 2, column group is empty"),
        ("arrival,duration\n01/02/2024,1\n01/03/2024,1\n", "day or month first"),
        ("arrival,duration\n01/02/24,1\n", "expected a date"),
        ("arrival,duration\n2024-01-02,1\n5,1\n", "row 2, column arrival has '5'"),
    ],
)
def test_a_malformed_or_ambiguous_table_is_rejected_with_the_cause(load_text, text, message):
    with pytest.raises(InputError, match=message):
        load_text(text)


def test_letter_case_does_not_split_a_group(tmp_path):
    (tmp_path / "a.csv").write_text("arrival,duration,group\n0,1,web\n1,1,db\n2,1,WEB\n")
    assert load_trace(tmp_path).group.tolist() == [1, 0, 1]
