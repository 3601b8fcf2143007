"""Headers of many rows: names, with units, questions and metadata above and below them."""

import csv
import re
from datetime import date, timedelta
from io import BytesIO, StringIO
from itertools import product
from random import Random

import numpy as np
import openpyxl
import pandas as pd
import pytest

from latentry.api.errors import AmbiguousFile, InvalidInput
from latentry.data.files.source import Source
from latentry.data.readers.body import read_body
from latentry.data.readers.body_chunks import infer_layout, read_file_chunk
from latentry.data.readers.budget import RequestBudget
from latentry.data.readers.file import read_chunks
from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset
from latentry.data.schema import TableSchema

NAMES = ["day", "temp", "rain", "wind"]
HEADER = "day,temp,rain,wind\n"


def series(count=12, key=lambda at: date(2024, 1, 1) + timedelta(at)):
    return "".join(f"{key(at)},{at * 7 % 11}.5,{at * at % 7},{at * 5 % 13}.25\n" for at in range(count))


def as_workbook(content):
    book, file = openpyxl.Workbook(), BytesIO()
    for row in csv.reader(StringIO(content)):
        book.active.append([cell or None for cell in row])
    book.save(file)
    return file.getvalue()


def set_aside(notes):
    return [int(number) for note in notes for number in re.findall(r"line (\d+) \(", note)]


HEADS = {
    "logger": "LOG5,Hill,CR3,1042,os1,CPU:a,77,Daily\n" + HEADER + "TS,Deg C,mm,m/s\n,,Tot,Avg\n",
    "logger as wide as its table": "LOG5,Hill,1042,Daily\n" + HEADER + "TS,Deg C,mm,m/s\n,,Tot,Avg\n",
    "station above": "7031,Sand Point,AK,-9.0,55.3,-160.5,7\n" + HEADER,
    "keys and values above": "Source,Site,Lat,Lon,Zone,Version\nSAT,15,40.5,-108.5,-7,v3\n" + HEADER,
    "keys and values set apart": "lat,lon,zone,name\n52.5,13.4,GMT,Hill\n\n" + HEADER,
    "pairs above": "Latitude: 45\nmonth,year\n1,2009\n2,2012\n3,2014\n4,2010\n" + HEADER,
    "units above": "UTC,°C,mm,m/s\n" + HEADER,
    "groups and units": "file,weather,,\n" + HEADER + "[yyyy-mm-dd],[K],[mm],[m+1s-1]\n",
    "unit of one": HEADER + "UTC,degree_C,1,m s-1\n",
    "units under a blank line": HEADER + "\nUTC,K,mm,m/s\n",
    "one unit": HEADER + "-,°C,-,-\n",
    "one dash": HEADER + ",,-,\n",
    "field widths": "# From the survey\n#\n" + HEADER + "20d,14n,10s,5s\n",
    "heights": HEADER + ",2m,1m,10m\n",
    "types": HEADER + "date,float,int,float\n,warm or cold,wet or dry,gusts\n",
    "tickers": "Price,temp,rain,wind\nTicker,AB,AB,AB\nday,,,\n".replace("day", "Date"),
    "details above the names": "Station,Hill,Dale,Moor\nLatitude,52.1,48.3,50\nDate,temp,rain,wind\n",
    "statistics": HEADER + "Unit,K,mm,kn\nDecimals,1,0,2\nFirst,1978-02,1978-02,1980-01\nNo. Obs,12,12,12\n",
    "only numbers": HEADER + "North,52.1,48.3,50\nEast,4,5.5,6\n",
    "release dates": HEADER + "Code,D7,D8,D9\nPreUnit,,,\nRelease,16-09-2024,,\nImportant notes,,,\n",
    "forty rows": HEADER + "".join(f"key {at},a{at},b{at},c{at}\n" for at in range(40)),
    "long questions": HEADER + 'Day,"How warm?\n' + "and so on\n" * 300 + '",How wet?,How windy?\n',
}


@pytest.mark.parametrize("save", [str.encode, as_workbook])
@pytest.mark.parametrize("head", HEADS)
def test_a_table_is_read_the_same_under_any_header(head, save, load, saved):
    clean, dataset = load(HEADER + series(60)), load(save(HEADS[head] + series(60)))
    assert dataset.schema.names[1:] == NAMES[1:] and dataset.schema.names[0] in ("day", "Date")
    np.testing.assert_array_equal(dataset.values, clean.values)
    assert dataset.notes[0].startswith("Set aside")
    unaware = dataset.schema.model_copy(update={"header_digests": []})  # as when the metadata has changed
    for count, schema in product((1, 2, 60), (dataset.schema, unaware)):
        (rows,) = read_chunks(saved(save(HEADS[head] + series(count))), schema)
        np.testing.assert_array_equal(rows.values, clean.values[:count])


@pytest.mark.parametrize("head", HEADS)
def test_a_header_is_skipped_in_a_body_and_in_chunks(head, load):
    dataset, body = load(HEADS[head] + series(60)), (HEADS[head] + series(60)).encode()
    np.testing.assert_array_equal(read_body(body, "text/csv", dataset.schema).values, dataset.values)
    layout = infer_layout(body, dataset.schema, 1, RequestBudget())
    assert layout.header_lines == HEADS[head].count("\n")
    rows = read_file_chunk(f"{layout.reading}\n{series(5)}".encode(), dataset.schema, [], RequestBudget())
    np.testing.assert_array_equal(rows.values, dataset.values[:5])


@pytest.mark.parametrize(
    "head", [head for head in HEADS if head not in ("pairs above", "keys and values set apart")]
)
def test_files_that_are_joined_with_their_headers_are_one_table(head, load):
    once, twice = load(HEADS[head] + series(60)), load((HEADS[head] + series(60)) * 2)
    np.testing.assert_array_equal(twice.values, np.tile(once.values, (2, 1)))


def test_descriptions_do_not_replace_names_beside_a_blank_first_column(load):
    dataset = load(
        "".join(f",{line}\n" for line in (HEADER + "when,how warm,how wet,gusts\n" + series()).splitlines())
    )
    assert (dataset.schema.names, len(dataset.values)) == (NAMES, 12)


def test_metadata_is_set_aside_for_a_model_that_does_not_read_its_labels(load):
    content = HEADS["only numbers"] + series()
    dataset = load(content, ignore=["day"])
    rows = read_body(content.encode(), "text/csv", dataset.schema)
    np.testing.assert_array_equal(rows.values, dataset.values)


@pytest.mark.parametrize("head", ["logger", "field widths", "statistics"])
def test_a_sample_of_joined_files_may_hold_any_line_of_the_header_alone(head, load):
    schema = load(HEADS[head] + series()).schema
    strays = "".join(line + series(3) for line in reversed(HEADS[head].splitlines(keepends=True)))
    layout = infer_layout((HEADS[head] + series() + strays).encode(), schema, 1, RequestBudget())
    assert layout.header_lines == HEADS[head].count("\n")


def test_a_row_is_kept_though_the_table_above_ends_with_the_same_cells(load, saved):
    content = "a,b,c,d\n2024-01-01,0.5,0,0.25\n\n" + HEADER + series()
    assert len(load_dataset(saved(content), schema=load(HEADER + series()).schema).values) == 12


def test_a_loggers_table_may_start_in_the_second_column(load):
    dataset = load("".join(f",{line}\n" for line in (HEADS["logger"] + series()).splitlines()))
    assert (dataset.schema.names, len(dataset.values)) == (NAMES, 12)


def test_the_rows_under_a_given_header_line_are_skipped_too(load):
    dataset = load(HEADS["logger"] + series(), header_line=2)
    assert (dataset.schema.names, len(dataset.values), set_aside(dataset.notes)) == (NAMES, 12, [3, 4])


@pytest.mark.parametrize("second", ["logger", "statistics", "station above"])
def test_the_advice_on_a_second_table_works(second, load):
    content = "kind,x,y\na,1.5,7\nb,2.5,3\na,4,9\nb,8,2\n\n" + HEADS[second] + series(3)
    with pytest.raises(AmbiguousFile, match="second table") as error:
        load(content)
    last, header = map(int, re.findall(r"-line (\d+)", str(error.value)))
    assert load(content, last_line=last).values.shape == (4, 3)
    dataset = load(content, header_line=header)
    assert (dataset.schema.names, len(dataset.values)) == (NAMES, 3)


@pytest.mark.parametrize("key", ["19{:02}", "19{:02} Q1", "19{:02}M01", "19{:02}0131"])
def test_metadata_above_years_and_parts_of_them(key, load):
    dataset = load(HEADS["statistics"] + series(key=key.format), kind={"day": "category"})
    assert (dataset.schema.names, len(dataset.values), set_aside(dataset.notes)) == (NAMES, 12, [2, 3, 4, 5])


@pytest.mark.parametrize(
    "head",
    [
        '"",AB.C,AB.C_FLAGS\n"",Yield of bonds,\nDecimals,2,\nunit,percent,\nlast update,2024-05-01 12:47,\n',
        ",AB.C\n,Yield of bonds\nCollection:,End of period\nPeriod\\Unit:,[Percent]\n",
        ",AB.C\nUnit,Percent\nFrequency,Month\nCollection Month,1\nSeries ID,A84\n",
    ],
)
def test_a_series_is_named_by_the_line_above_its_metadata(head, load):
    end = "," * (head.split("\n")[0].count(",") - 1)
    dataset = load(head + "".join(f"2023-{at:02},{at}.5{end}\n" for at in range(1, 13)))
    assert (dataset.schema.names, len(dataset.values)) == (["column_1", "AB.C"], 12)


KEYS_OF_ROWS = {
    "number": lambda at: at / 2,
    "year": lambda at: 1950 + at,
    "time": lambda at: f"2023-03-01 00:{at:02}:00",
    "category": lambda at: ["North", "South"][at % 2],
    "code": "S{}".format,
}


@pytest.mark.parametrize(
    ("key", "names", "metadata"),
    [
        ("number", "Depth,a,b,c", "Unit,degC,PSU,m\nSerial number,1001,1002,1003\n"),
        ("number", "Wavelength,a,b,c", "Dilution,10,100,5\n"),
        ("number", "Time,a,b,c", "s,V,V,V\nRange,10,10,5\nGain,1,2,8\n"),
        ("number", "Time,a,b,c", "Unit,V,V,V\nBatch,7,9,4\n"),
        ("number", "Time,a,b,c", "Batch,7,9,4\nShelf,3,3,1\n"),
        ("number", "Time,a,b,c", "Unit,V,V,V\nYear,2019,2021,2020\nGain,1,2,8\n"),
        ("number", "Depth,a,b,c", "Gain,1,2,8\nDate,2024-01-05,2024-02-01,2024-02-09\n"),
        ("category", "site,a,b,c", "Unit,,µS/cm,m\nDetection limit,0.1,5,1\n"),
        ("category", "site,a,b,c", "Unit,,µS/cm,m\nMax,14,900,20\n"),
        ("code", "sample,a,b,c", "Unit,,µS/cm,m\nLOD,,5,1\n"),
        ("code", "sample,a,b,c", "Unit,,µS/cm,m\nDetection limit,0.1,5,1\nMethod,ISO 105,EN 278,EN 9\n"),
        ("year", "Year,N,K,C", "Unit,kg,kg,kg\nStation ID,1001,1002,1003\n"),
        ("year", "Year,N,K,C", "Station ID,1001,1002,1003\n"),
        ("year", "Year,N,K,C", "Unit,kg,kg,kg\nStation,Hill,Dale,Moor\n"),
        ("time", "time,a,b,c", "unit,m,s,m\nmin,0,0,0\nmax,100,100,100\n"),
        ("time", "time,a,b,c", "unit,m,s,m\ncount,60,60,60\n"),
    ],
)
def test_metadata_that_holds_values_is_neither_data_nor_names(key, names, metadata, load):
    rows = series(60, KEYS_OF_ROWS[key])
    clean, dataset = load(f"{names}\n{rows}"), load(f"{names}\n{metadata}{rows}")
    assert (dataset.schema.names[-3:], len(dataset.values)) == (names.split(",")[1:], 60)
    assert dataset.fingerprint == clean.fingerprint
    for count in (1, 2, 60):
        body = f"{names}\n{metadata}{series(count, KEYS_OF_ROWS[key])}".encode()
        np.testing.assert_array_equal(
            read_body(body, "text/csv", dataset.schema).values, clean.values[:count]
        )


@pytest.mark.parametrize("rows", ["oops,1,2,3", "m,K,mm,kn\noops,1,2,3", "Unit,K,mm,kn\nO.5,1,2,3"])
def test_a_typo_above_numbers_is_no_label(rows, load):
    with pytest.raises(InvalidInput, match=f"Line {rows.count(chr(10)) + 2} of data, column"):
        load(f"{HEADER}{rows}\n{series(60, KEYS_OF_ROWS['number'])}")


@pytest.mark.parametrize("first", ["East", "Range"])
def test_a_new_category_under_the_metadata_of_a_request_is_data(first, load):
    head, rows = HEADER + "Unit,K,mm,kn\nLOD,0.1,5,1\n", series(60, KEYS_OF_ROWS["category"])
    body = f"{head}{first},1,2,3\n{rows}".encode()
    assert len(read_body(body, "text/csv", load(head + rows).schema).values) == 61


def test_rows_that_are_keyed_by_quantities_are_data(load):
    keys = ["Height", "Depth", "Width", "Girth", "Span", "Reach"]
    assert len(load(HEADER + "Unit,m,m,m\n" + series(6, keys.__getitem__)).values) == 6


def test_series_that_share_a_description_are_named_by_their_ids(load):
    dataset = load(",Jobs,Jobs,Pay\nUnit,000,000,$\nStart,1978-02,1978-02,1980-01\nID,A1,A2,A3\n" + series())
    assert (dataset.schema.names, len(dataset.values)) == (["ID", "A1", "A2", "A3"], 12)


@pytest.mark.parametrize(
    "head",
    [
        "#day temp rain wind\n#yr  degC   mm  m/s\n",
        "# Measured at noon, by us\n#\n# day temp rain wind\n",
        "Hill station\nAt 25 m, since 1948\n  day temp rain wind\n     degC   mm  m/s\n",
    ],
)
def test_lines_above_cells_that_are_split_by_spaces(head, load):
    dataset = load(head + series().replace(",", "  "))
    assert (dataset.schema.names[1:], len(dataset.values)) == (NAMES[1:], 12)


def test_lines_of_details_above_rows_with_no_header(load):
    details = "PLACE,Hill,52.3,4.7,1\nDESIGN,1,2,3,4,5,6\nHOLIDAYS,No,0\nPERIODS,1\n"
    dataset = load(details + series())
    assert (dataset.values.shape, set_aside(dataset.notes)) == ((12, 4), [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("levels", "names"),
    [
        ([["sales", "cost"], ["min", "max"]], ["sales min", "sales max", "cost min", "cost max"]),
        ([["sales", "cost"], [2019, 2020]], ["sales 2019", "sales 2020", "cost 2019", "cost 2020"]),
        ([["a", "b"], ["x"], ["min", "max"]], ["a x min", "a x max", "b x min", "b x max"]),
    ],
)
def test_a_pandas_multi_index_gives_joined_names(levels, names, load):
    index = pd.Index(["north", "south", "east"] * 4, name="region")
    frame = pd.DataFrame(np.random.default_rng(0).random((12, 4)), index, pd.MultiIndex.from_product(levels))
    dataset = load(frame.to_csv())
    assert dataset.schema.names == ["region", *names]
    np.testing.assert_allclose(dataset.values[:, 1:], frame)


def test_a_model_keeps_the_names_that_it_was_trained_with(load, saved):
    schema = load("Price,temp,rain,wind\n" + series()).schema
    assert len(load_dataset(saved(HEADS["tickers"] + series()), schema=schema).values) == 12


ANSWERS = "".join(
    f"{['Agree', 'Disagree'][at % 2]},{['Yes', 'No', 'Unsure'][at % 3]},{['Free', 'Paid'][at // 9]}\n"
    for at in range(18)
)
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{at}""}}"' for at in range(3)) + "\n"


@pytest.mark.parametrize(
    "rows",
    [
        "Do you like it?,Would you return?,Which plan is yours?\n",
        "I like my work,I would come back,Plan\n",
        "Mood,Return,Plan\n" + IMPORT_IDS,
    ],
)
def test_the_questions_of_a_survey_of_words_are_not_answers(rows, load):
    dataset = load(("Q1,Q2,Q3\n" + rows + ANSWERS).replace(",", "\t").encode("utf-16"))
    assert dataset.fingerprint == load("Q1,Q2,Q3\n" + ANSWERS).fingerprint


@pytest.mark.parametrize(
    ("word", "options"), [("Response", {}), ("Response", {"header_line": 1}), ("Antwort", {})]
)
def test_a_second_row_that_says_only_response_is_not_an_answer(word, options, load):
    rows = "".join(f"{907 - at * 7},{line}\n" for at, line in enumerate(ANSWERS.splitlines()))
    dataset = load(f"id,Q1,Q2,Q3\n,{word},{word},{word}\n{rows}", **options)
    assert dataset.fingerprint == load("id,Q1,Q2,Q3\n" + rows).fingerprint


def test_a_second_row_names_each_tick_box(load):
    rows = "".join(
        f"{['Yes', 'No'][at % 2]},{'Bus' * (at % 3 > 0)},{'Car' * (at < 5)},\n" for at in range(12)
    )
    dataset = load("Do you commute?,How do you travel?,,\nResponse,Bus,Car,Other\n" + rows)
    assert (dataset.schema.names, len(dataset.values)) == (["Do you commute?", "Bus", "Car"], 12)


def cycled(*columns, count=24):
    """Lines whose cells go round the choices for each column. A number in a choice's braces counts up."""
    return [
        ",".join(cells[at % len(cells)].format(at + 10) for cells in columns) + "\n" for at in range(count)
    ]


KEYS = [["1140{}"], ["2024-01-15 10:{}"], [""], [""]]
SURVEY = "Respondent ID,Start Date,Email,Name,"
EXPORTS = {
    "tick boxes": (
        SURVEY + "Gender?,Which?,\n,,,,Response,Bus,Car\n",
        cycled(*KEYS, ["Man", "Woman"], ["Bus", "", ""], ["", "Car", "Car", "", ""]),
        ["Start Date", "Gender?", "Bus", "Car"],
    ),
    "nothing but tick boxes, one ticked by all": (
        SURVEY + "Which?,,\n,,,,Bus,Car,Foot\n",
        cycled(*KEYS, ["Bus", "", ""], ["", "Car"], ["Foot"]),
        ["Start Date", "Bus", "Car", "Foot"],
    ),
    "keys at the end": (
        "Gender?,Which?,," + SURVEY[:-1] + "\nResponse,Bus,Car,,,,\n",
        cycled(["Man", "Woman"], ["Bus", "", ""], ["", "Car", "Car", "", ""], *KEYS),
        ["Gender?", "Bus", "Car", "Start Date"],
    ),
    "grid": (
        SURVEY + "Rate us,,Age?\n,,,,Speed,Price,Open-Ended Response\n",
        cycled(*KEYS, ["Good", "Bad"], ["Bad", "Fair", "Good"], ["31", "58", "24", "47", "19"]),
        ["Start Date", "Speed", "Price", "Age?"],
    ),
    "codes for answers": (
        SURVEY + "Gender?,Rank,\n,,,,Response,Speed,Price\n",
        cycled(*KEYS, ["1", "2"], ["1", "2", "3"], ["3", "1", "2"]),
        ["Start Date", "Gender?", "Speed", "Price"],
    ),
    "questions over words": (
        "Q1,Q2,Q3\nI like my work,I would come back,Plan\n",
        ANSWERS.splitlines(keepends=True),
        ["Q1", "Q2", "Q3"],
    ),
    "labels over one column of numbers": (
        "GEO_ID,NAME,P1\nGeography,Geographic Area Name,Total\n",
        cycled(["US01", "US02", "US04"], ["Ash", "Elm", "Oak"], ["52{}", "8{}"]),
        ["GEO_ID", "NAME", "P1"],
    ),
    "field widths": (
        "# note\nagency,day,flow,flag\n5s,20d,14n,10s\n",
        cycled(["GS", "EA"], ["2024-01-{}"], ["5{}", "71{}"], ["P", "A", "A"], count=20),
        ["agency", "day", "flow", "flag"],
    ),
    "serial numbers over numbered rows": (
        ",Time,1,2\nS/N,,6123,6123\nType,,TG-45,TG-45\nProperty,,Temperature,Humidity\n",
        cycled(["{}"], ["2024-01-15 10:{}"], ["1.{}", "7.5"], ["6{}.5", "31.2"]),
        ["Time", "1", "2"],
    ),
    "more notes than rows": (
        "".join(f"Note {at}\n" for at in range(9)) + "day,level\n",
        cycled(["2024-01-{}"], ["1.{}", "7.5"], count=20),
        ["day", "level"],
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_a_model_reads_a_short_export_as_it_read_the_long_one(export, load):
    head, lines, names = EXPORTS[export]
    dataset = load(head + "".join(lines))
    assert (dataset.schema.names[-len(names) :], len(dataset.values)) == (names, len(lines))
    schema = TableSchema.model_validate_json(dataset.schema.model_dump_json())
    for count in (1, 2, 5):
        rows = read_body((head + "".join(lines[:count])).encode(), "text/csv", schema)
        np.testing.assert_array_equal(rows.values, dataset.values[:count])


def test_a_short_export_may_have_gained_a_question(load):
    head, lines, _ = EXPORTS["grid"]
    dataset, content = (
        load(head + "".join(lines)),
        zip((head + lines[0]).splitlines(), ["Why?", "Cost", "No"], strict=True),
    )
    rows = read_body("\n".join(map(",".join, content)).encode(), "text/csv", dataset.schema)
    np.testing.assert_array_equal(rows.values, dataset.values[:1])


def test_a_model_keeps_a_name_that_an_earlier_release_took_from_the_second_row(load):
    head, lines, _ = EXPORTS["tick boxes"]
    dataset = load(SURVEY + "Response,Bus,Car\n" + "".join(lines))
    rows = read_body((head + "".join(lines[:2])).encode(), "text/csv", dataset.schema)
    np.testing.assert_array_equal(rows.values, dataset.values[:2])


def test_a_retrain_remembers_the_header_rows_of_its_base(load, saved):
    head, lines, _ = EXPORTS["questions over words"]
    retrained = load_dataset(saved("Q1,Q2,Q3\n" + ANSWERS), schema=load(head + ANSWERS).schema)
    assert len(read_body((head + lines[0]).encode(), "text/csv", retrained.schema).values) == 1


@pytest.mark.parametrize("first", ["nonbinary,,Belfast,Steerage,", ",,unknown,unknown,", "other,,,,L"])
def test_an_anomalous_first_row_of_a_request_is_kept(first, load):
    lines = cycled(["male", "female"], ["{}.5"], ["S", "C", "Q"], ["Third", "First"], ["1", "2", "3"])
    schema = load("q1,q2,q3,q4,q5\n" + "".join(lines), kind={"q5": "category"}).schema
    rows = read_body(f"q1,q2,q3,q4,q5\n{first}\n{''.join(lines)}".encode(), "text/csv", schema)
    assert (len(rows.values), set_aside(rows.warnings)) == (len(lines) + 1, [])


def test_a_row_that_is_only_likely_a_header_is_kept_with_the_flag_that_the_note_names(load):
    content = "Title\n\nQ1,Q2,Q3\nStrongly agree,Not for a while,Free trial\n" + ANSWERS
    guessed = load(content)
    (line,) = re.findall(r"Line 4 .* pass --header-line (\d)", " ".join(guessed.notes))
    assert (len(guessed.values), len(load(content, header_line=int(line)).values)) == (18, 19)


@pytest.mark.parametrize(
    "content",
    [
        "mood,back,plan\nStrongly agree,Not for a while,Free trial\n" + ANSWERS,
        "grade,sex\nA,m\nB,f\nC,f\nB,f\n",
        "grade,size,n\nK,4,5\nPK,3,2\n1,7,7\n2,8,1\n3,4,4\n4,2,9\n",
        "Q1,Q2,Q3\nNeutral,Maybe,Trial\n" + ANSWERS,
        "name,x,y\nAl,,\nBo,1,2\nCy,3,5\n".replace("Al,,", "Al,NA,4"),
        "name,took,rest\nAl,45m,2h\nBo,1h 20m,3h 5m\nCy,2h 1m,1h 9m\n",
        "a,b\n-,-\n+,-\n-,+\n",
        HEADER + "2023-12-31,,,\n" + series(),
    ],
)
def test_an_unusual_first_row_is_kept(content, load):
    dataset = load(content, kind={"grade": "category"} if content.startswith("grade") else {})
    assert (len(dataset.values), set_aside(dataset.notes)) == (content.count("\n") - 1, [])


@pytest.mark.parametrize("row", ["oops,1.5,2,3", "2023-12-31,ERR,ERR,ERR", "2023-13-45,1,2,3"])
@pytest.mark.parametrize("head", [HEADER, HEADS["logger"], HEADS["unit of one"]])
def test_a_faulty_first_row_is_named_and_not_dropped(head, row, load):
    with pytest.raises(InvalidInput, match=f"Line {head.count(chr(10)) + 1} of data, column"):
        load(f"{head}{row}\n{series()}")


def random_table(random):
    """The names and rows of a table, and for each sort of row that may go under the names, such a row."""
    cells = {
        "number": lambda at: f"{random.uniform(-50, 50):.2f}" if random.random() < 0.95 else "",
        "count": lambda at: str(random.randrange(2, 500)),
        "word": lambda at: random.choice(["red", "green", "blue"]),
        "time": lambda at: str(date(2024, 1, 1) + timedelta(at)),
    }
    kinds = [random.choice(["time", "word", "count"]), "count", "number"]
    kinds += random.choices(["number", "word"], k=random.randrange(6))
    names = [f"{kind}_{at}" for at, kind in enumerate(kinds)]
    numeric = [kind in ("number", "count") for kind in kinds]
    under = [
        [random.choice(["mm", "°C", "W/m2", "%", "kg"]) * is_number for is_number in numeric],
        [f"[{random.choice(['s', 'ppm', 'a.u.'])}]" for _ in names],
        [random.choice(["Avg", "Smp", "Max"]) * is_number for is_number in numeric],
        [f"What is your {name}, roughly?" for name in names],
        [f'{{"id": "Q{at}"}}' for at in range(len(names))],
        [name.replace("_", " ").title() for name in names],
    ]
    if kinds[0] == "time":
        details = {"Decimals": "2", "Source": "Our office", "Last update": "2024-06-01", "Unit": "Index"}
        under = random.choice([under, [[key] + [cell] * (len(names) - 1) for key, cell in details.items()]])
    return names, [[cells[kind](at) for kind in kinds] for at in range(random.randint(20, 60))], under


@pytest.mark.parametrize("seed", range(60))
def test_a_table_under_a_random_header_is_read_back(seed):
    random = Random(seed)
    names, rows, under = random_table(random)
    above = random.choice([[], [["Monthly report"], []], [["Exported:", "2024-06-01"]], [["# a note"]]])
    under = random.sample(under, random.randint(1, len(under)))
    style = {"delimiter": random.choice(",;\t"), "quoting": random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}

    def read(lines, **options):
        csv.writer(file := StringIO(), **style).writerows(lines)
        return load_dataset(Source("data", file.getvalue().encode()), ReadOptions(**options))

    clean, lines = read([names, *rows]), [*above, names, *under, *rows]
    for dataset in (read(lines), read(lines, header_line=len(above) + 1)):
        assert dataset.fingerprint == clean.fingerprint
        assert set_aside(dataset.notes)[-len(under) :] == [len(above) + 2 + at for at in range(len(under))]
