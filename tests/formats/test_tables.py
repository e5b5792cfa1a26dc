"""CSV as people save it."""

import pytest

from orchestrator.base.errors import UsageError
from tests.formats import samples as s

SEMICOLONS = s.CSV.replace(",", ";").replace(".", ",")


def table(*rows, delimiter=";"):
    return "\n".join(
        delimiter.join(cells) for cells in (("time", "metric", "value"), *((t, "m", v) for t, v in rows))
    )


@pytest.mark.parametrize(
    "saved",
    [
        *(s.CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        s.CSV.replace("\n", "\r\n"),
        s.CSV.replace("\n", "\r"),
        s.CSV.replace("\n", "\n,,,,\n\n"),
        s.CSV.replace("\n", ",\n"),
        s.CSV.replace(",", "\t"),
        s.CSV.replace(",", " , "),
        s.CSV.replace("time,model,device,metric,value", "Date,MODEL,Device,Metric Name,Value"),
        s.CSV.replace("inference_latency(ms)", "Inference Latency (MS)"),
        s.CSV.replace("(ms),9.25", "(us),9250"),
        s.CSV.replace("1234.5", '"1,234.5"'),
        SEMICOLONS,
        SEMICOLONS.replace("1234", "1.234"),
        SEMICOLONS.replace("1234", "1\u202f234"),
        f"```csv\n{s.CSV}```\n",
        "sep=;\nNightly results, March;;;;\n\n" + SEMICOLONS,
        '"Nightly\n' + s.CSV + "# the end\n",
    ],
)
def test_it_reads_like_a_clean_file(saved):
    assert s.read(saved) == s.read(s.CSV)


def test_joined_files_repeat_their_header():
    assert s.read(s.CSV + "\ufeff" + s.CSV).rows == s.read(s.CSV).rows * 2


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-14 02:00", "2026-03-14T04:00+02:00", "2026/03/14 02:00:00", "14.03.2026 02:00", "3/14/26 "
        "2:00 AM",
        "14/03/2026 02:00", "14 March 2026 2am", "Mar 14, 2026 02:00 UTC", "Sat, 14 Mar 2026 02:00:00 GMT",
        "Sat Mar 14 2026 04:00:00 GMT+0200 (Eastern European Time)", "14-Mar-2026 02:00", "20260314T020000Z",
        "1773453600", "1773453600000", "46095,0833333",
    ],
)  # fmt: skip
def test_spellings_of_a_time(time):
    assert s.read(table((time, "1"))).rows[0].time == "2026-03-14T02:00:00Z"


@pytest.mark.parametrize("time", ["March", "02:00", "7", "2026-14-03", "03 04 2026", "2026-03-14 02:00 CST"])
def test_no_part_of_a_time_is_made_up(time):
    with pytest.raises(UsageError, match="in, line 2"):
        s.read(table((time, "1")))


def test_an_ambiguous_date_is_settled_by_the_file_or_a_flag():
    text = table(("03/04/2026", "1"))
    with pytest.raises(UsageError, match=r"line 2: '03/04/2026' is ambiguous.*--date-order day-first"):
        s.read(text)
    assert s.read(text, date_order="day-first").rows[0].time.startswith("2026-04-03")
    assert s.read(text + "\n03/13/2026;m;1").rows[0].time.startswith("2026-03-04")
    with pytest.raises(UsageError, match=r"line 4: .* the other way"):
        s.read(text + "\n03/13/2026;m;1\n13/03/2026;m;1")


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ["1.234", "5.678", "9"], [1.234, 5.678, 9]),
        (",", ["1.234", "1234.567", '"1,000"'], [1.234, 1234.567, 1000]),
        (";", ["1,234"], [1.234]),
        (";", ["1.234", "2,5"], [1234, 2.5]),
        (";", ["1,234", "2.5"], [1234, 2.5]),
        (";", ["1.234", "1.234.567"], [1234, 1234567]),
        (";", ["0.234", "-1,5E+03"], "the other way"),
        (";", ["1.234"], "--decimal"),
        (",", ['"1,234"'], "--decimal"),
        (",", ["12,5"], "4 cells"),
        (",", ["1_0"], "not a number"),
    ],
)
def test_decimal_marks(delimiter, cells, expected):
    text = table(*(("", cell) for cell in cells), delimiter=delimiter)
    if isinstance(expected, str):
        with pytest.raises(UsageError, match=expected):
            s.read(text)
    else:
        assert [value for _, value in s.values(text)] == expected


@pytest.mark.parametrize("title", ["", "$ cat rows.json\n"])
def test_json_rows_are_settled_like_a_table(title):
    first = '{"metric": "m", "value": "1.234", "time": "03/04/2026"}'
    later = '{"metric": "m", "value": "2,5", "time": "03/13/2026"}'
    rows = s.read(f"{title}[{first}, {later}]").rows
    assert [(row.value, row.time[:10]) for row in rows] == [(1234, "2026-03-04"), (2.5, "2026-03-13")]
    with pytest.raises(UsageError, match="record 1: '03/04/2026' is ambiguous"):
        s.read(f"{title}[{first}]")


def test_flags_settle_a_mark_and_an_encoding():
    assert s.values(table(("", "1.234")), decimal="comma") == [("m", 1234)]
    with pytest.raises(UsageError, match="--encoding"):
        s.read(s.CSV.encode("cp1252"))
    assert s.read(s.CSV.encode("cp1252"), encoding="cp1252") == s.read(s.CSV)


def test_a_night_without_a_value_is_a_dated_problem():
    results = s.read(s.CSV.replace("9.25", "0").replace("1234.5", "N/A"))
    assert (results.rows, s.ids(results)) == ([], ["measurement-failed", "value-missing"])
    assert (results.problems[0].time, results.problems[0].case) == ("2026-03-04T02:00:00Z", "mv2|||Pixel 8|")


def test_one_name_in_two_spellings_is_one_series():
    results = s.read("device,metric,value\nPixel\u00a08 é,Power,1\nPIXEL 8 e\u0301,power,1")
    assert [row.series for row in results.rows] == ["|||Pixel 8 é||Power"] * 2
    assert s.ids(results) == ["names-merged"]


def test_other_columns():
    text = "date,time,metric,unit,value,low,threads,os,note\n"
    text += "2026-03-14,02:00,inference_latency,us,1500,1400,4,A15,x"
    (row,) = s.read(text).rows
    assert (row.time, row.value, row.low) == ("2026-03-14T02:00:00Z", 1.5, 1.4)
    assert (row.series, row.provenance) == ("|||||threads=4|inference_latency(ms)", {"os": "A15"})


@pytest.mark.parametrize(
    "text",
    [
        "metric,unit,value\nload(ms),ns,5",
        "model,metric,value,low\ntokens/s,5,4",
        "metric,value,commit\nm,12,5,",
        'metric,value\n"m,1\nn,2',
        "metric,value,value\nm,1,2",
    ],
)
def test_a_row_that_could_be_misread_is_refused(text):
    with pytest.raises(UsageError, match="in, line"):
        s.read(text)
