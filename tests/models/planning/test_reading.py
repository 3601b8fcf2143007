"""What a retrain inherits, and how it reads its file. Most versions here are plans that were never fitted."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.api.errors import AmbiguousFile, InvalidInput, InvalidOption
from latentry.models import Store
from latentry.models.held_out import held_out_labels
from latentry.models.planning import plan_training
from latentry.models.recipe import Recipe
from latentry.training import train
from support import samples


class Versions:
    """Plans each file as the next version of one name, and keeps what a fit would store of that plan."""

    def __init__(self, store, folder):
        self.store, self.folder, self.base = store, folder, None

    def read(self, content, source=None, **given):
        """Plan and read `content` as the next version, and return its data set."""
        if isinstance(content, str | bytes):
            data = self.folder / "data"
            data.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            data = content
        recipe = Recipe(**{"method": "pca", "source": source and source.name} | given)
        dataset, self.recipe, _ = plan_training(recipe, self.base, self.store, source=source).read(data)
        self.notes = "\n".join(dataset.notes)
        stored = {"recipe": self.recipe, "data_schema": dataset.schema, "method": self.recipe.method}
        place = {
            "name": "m",
            "version": self.base.version + 1 if self.base else 1,
            "options": self.recipe.options,
        }
        self.base = self.store.manifest("readings").model_copy(update=stored | place)
        return dataset


@pytest.fixture
def versions(shared_store, tmp_path):
    """A name with no version yet."""
    return Versions(shared_store, tmp_path)


def numbers(rows, names="abc", seed=0):
    """A frame of random numbers, with a column for each of `names`."""
    return pd.DataFrame(np.random.default_rng(seed).random((rows, len(names))).round(4), columns=list(names))


def csv(frame, **how):
    """A frame as CSV, with no index."""
    return frame.to_csv(index=False, **how)


def tables(*frames):
    """Several tables in one CSV file, parted by blank lines."""
    return "\n".join(map(csv, frames))


def workbook(folder, **sheets):
    """The path of an xlsx file with these frames as its sheets."""
    with pd.ExcelWriter(path := folder / "book.xlsx") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return path


def weights(mark, separator, size=3.0, rows=40):
    """Every weight has three digits after the mark, so it can be read in two ways."""
    values = (size * (0.5 + np.random.default_rng(0).random(rows))).round(3)
    cells = [f"{value:.3f}".replace(".", mark) for value in values]
    return csv(pd.DataFrame({"weight": cells, "count": np.arange(rows) * 7 % 31}), sep=separator), values


def dated(date_format, last_day):
    """CSV with a column of dates whose days go up to `last_day`, and those dates in seconds."""
    days = pd.to_datetime([f"2024-{1 + at % 12}-{1 + at * 5 % last_day}" for at in range(60)])
    seconds = (days - pd.Timestamp(0)).total_seconds().to_numpy()
    return csv(numbers(60, "a").assign(day=days.strftime(date_format))), seconds


# Settings that describe one file


def test_a_last_line_does_not_cut_the_next_file_short(versions):
    assert len(versions.read(tables(numbers(60), numbers(9, "xy")), last_line=61).values) == 60

    assert len(versions.read(csv(numbers(600))).values) == 600
    assert "--last-line of m@1 was for its own file" in versions.notes
    assert len(versions.read(csv(numbers(700))).values) == 700
    assert versions.notes == ""


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.integers(5, 400)] * 3), min_size=2, max_size=3), st.integers(0, 2))
def test_each_retrain_reads_the_whole_of_the_same_table_among_several(
    shared_store, tmp_path_factory, files, which
):
    versions, names = Versions(shared_store, tmp_path_factory.mktemp("tables")), ("abc", "xy", "pqrs")
    header = 1 + sum(rows + 2 for rows in files[0][:which])
    first = {
        "header_line": header if which else None,
        "last_line": header + files[0][which] if which < 2 else None,
    }
    for sizes in files:
        frames = list(map(numbers, sizes, names))
        dataset = versions.read(tables(*frames), **{} if versions.base else first)
        np.testing.assert_array_equal(dataset.values, frames[which])
    assert which == 2 or "left out the second table" in versions.notes


def test_a_second_table_is_still_refused_if_no_setting_ever_chose(versions):
    versions.read(csv(numbers(60)))
    with pytest.raises(AmbiguousFile, match="--last-line 42"):
        versions.read(tables(numbers(40), numbers(9, "xy")))


@pytest.mark.parametrize(
    "text",
    [
        csv(numbers(60)) + "pending,unknown,tbd\n" + csv(numbers(540), header=False),
        csv(numbers(60)) + "pending,unknown,\n" + csv(numbers(540), header=False),
        csv(numbers(60)) + "0.5,,\npending,unknown,tbd\n" + csv(numbers(540), header=False),
        tables(numbers(30), numbers(20, "xy"), numbers(570)),
        tables(numbers(30), numbers(20, "xyz"), numbers(570)),
        tables(numbers(60), numbers(540, "cab")),
    ],
    ids=[
        "a row of words",
        "with a missing value",
        "under a sparse row",
        "after a narrower table",
        "after another table",
        "in another order",
    ],
)
def test_an_inherited_last_line_never_drops_rows_of_the_models_own(versions, text):
    versions.read(tables(numbers(60), numbers(9, "xy")), last_line=61)

    with pytest.raises(AmbiguousFile, match="second table"):
        versions.read(text)


def test_a_fault_after_the_inherited_last_line_is_reported_and_not_cut_off(versions):
    versions.read(tables(numbers(60), numbers(9, "xy")), last_line=61)
    lines = csv(numbers(200)).splitlines()
    lines[61] = "0.5,oops,0.5"
    with pytest.raises(InvalidInput, match=r"Line 62.*'oops'.*--last-line of m@1"):
        versions.read("\n".join(lines))


def test_a_header_line_does_not_skip_the_next_files_rows(versions):
    versions.read("Export\nof,some,day\n\n" + csv(numbers(60)), header_line=4)

    assert len(versions.read(csv(numbers(80))).values) == 80
    assert len(versions.read("Export\n" * 7 + csv(numbers(90))).values) == 90


def test_a_header_far_down_is_found_by_the_inherited_line(versions):
    preamble = "".join(f"Remark {at} on this export\n" for at in range(300))
    versions.read(preamble + csv(numbers(60)), header_line=301)
    versions.read(csv(numbers(70)))

    assert len(versions.read(preamble + csv(numbers(80))).values) == 80
    assert "header on line 301" in versions.notes


def test_an_inherited_header_line_is_kept_above_many_rows_of_metadata(versions):
    def export(rows):
        names, _, body = csv(numbers(rows)).partition("\n")
        return "Remark\n" * 300 + f"{names}\nmm,kg,s\nAvg,Max,Min\np,q,r\nu,v,w\n{body}"

    versions.read(export(60), header_line=301)

    assert len(versions.read(export(80)).values) == 80
    assert "header on line 301" in versions.notes


def test_a_file_with_no_header_keeps_its_first_row(versions):
    rows = "red,big\nblue,small\n" * 20
    versions.read(rows, header_line=0)

    assert len(versions.read("green,tiny\n" + rows).values) == 41
    assert "--header-line 0" in versions.notes
    assert len(versions.read("column_1,column_2\n" + rows).values) == 40


def test_a_sheet_settles_only_a_workbook_that_leaves_it_open(versions, tmp_path):
    versions.read(workbook(tmp_path, Plan=numbers(30), Actual=numbers(40)), sheet="Actual")

    assert len(versions.read(workbook(tmp_path, March=numbers(50))).values) == 50
    assert len(versions.read(workbook(tmp_path, Actual=numbers(90, "xy"), April=numbers(55))).values) == 55
    assert len(versions.read(csv(numbers(58))).values) == 58
    assert len(versions.read(workbook(tmp_path, Plan=numbers(35), Actual=numbers(60))).values) == 60
    assert "'Actual' is read, as for m@4" in versions.notes
    with pytest.raises(AmbiguousFile, match="'May', 'June'; pick one with --sheet"):
        versions.read(workbook(tmp_path, May=numbers(30), June=numbers(40)))
    faulty = numbers(60).astype(object)
    faulty.loc[20, "b"] = "oops"
    with pytest.raises(InvalidInput, match=r"'oops'.*'Actual' is read"):
        versions.read(workbook(tmp_path, Plan=numbers(35), Actual=faulty))


def test_an_encoding_settles_only_text_that_is_not_unicode(versions):
    text = csv(numbers(40, "a").assign(town=["Plzeň", "Brno"] * 20))
    versions.read(text.encode("cp1250"), encoding="cp1250")

    for encoding in ("utf-8", "utf-16", "cp1250"):
        assert sorted(versions.read(text.encode(encoding)).schema.columns[1].values) == ["Brno", "Plzeň"]
        assert ("the --encoding of" in versions.notes) == (encoding == "cp1250")


def test_an_encoding_that_cannot_read_the_next_file_is_not_forced(versions):
    text = csv(numbers(40, "a").assign(town=["Köln", "Bonn"] * 20))
    versions.read(text.encode("utf-16"), encoding="utf-16")

    assert sorted(versions.read(text.encode("cp1252")).schema.columns[1].values) == ["Bonn", "Köln"]


def test_a_setting_that_is_given_wins(versions):
    versions.read(weights(",", ";")[0], decimal=",")
    text, values = weights(".", ",")

    dataset = versions.read(text, decimal=",", last_line=21)

    np.testing.assert_allclose(dataset.values[:, 0], 1000 * values[:20])


def test_a_sheet_that_still_holds_the_table_is_read_even_if_another_fits_better(versions, tmp_path):
    versions.read(workbook(tmp_path, Archive=numbers(30), Current=numbers(40)), sheet="Current")

    assert (
        len(versions.read(workbook(tmp_path, Archive=numbers(30), Current=numbers(50, "ABC"))).values) == 50
    )
    with pytest.raises(InvalidInput, match="'c'"):
        versions.read(workbook(tmp_path, Example=numbers(20), Current=numbers(50, "abd")))


def cents(thousands, separator):
    """Few of the amounts are large enough for a mark, so both readings have about the same mean."""
    values = np.random.default_rng(0).exponential(250, 400).astype(int)
    cells = [f"{value:,}".replace(",", thousands) for value in values]
    return csv(pd.DataFrame({"cents": cells, "count": np.arange(400) % 31}), sep=separator), values


@pytest.mark.parametrize(
    ("text", "given"),
    [
        (cents(".", ",")[0], {"decimal": ","}),
        (cents(",", ";")[0], {"decimal": "."}),
        (weights(".", ",")[0], {"decimal": ","}),
        (
            csv(
                pd.DataFrame(
                    {"mass": ["3.750", "4.200", "5.150"] * 20, "part": ["1.1", "1.2", "2.1.1"] * 20}
                ),
                sep=";",
            ),
            {"decimal": ","},
        ),
        (dated("%m.%d.%Y", 12)[0], {"date_order": "month-first"}),
        (tables(numbers(5), numbers(50)), {"header_line": 8}),
    ],
)
def test_the_same_file_is_read_the_same_with_no_flag(versions, text, given):
    first = versions.read(text, **given).values

    for _ in range(2):
        np.testing.assert_array_equal(versions.read(text).values, first)
        assert "own cells show" not in versions.notes


# Number and date formats


@pytest.mark.parametrize(("thousands", "separator"), [",,", ".;", ".,"])
def test_whole_amounts_stay_whole_whichever_mark_groups_their_digits(versions, thousands, separator):
    versions.read(cents(".", ";")[0], decimal=",")
    text, values = cents(thousands, separator)

    np.testing.assert_array_equal(versions.read(text).values[:, 0], values)


def test_a_label_is_read_by_its_earlier_size_as_an_input_is(tmp_path):
    store = Store(tmp_path / "store")
    for mark, flags in ((",", {"decimal": ",", "label": "weight", "method": "pca"}), (".", {})):
        text, values = weights(mark, ";", rows=200)
        (file := tmp_path / "weights.csv").write_text(text)
        train(file, "m", store=store, **flags)

    labels = held_out_labels(store, store.manifest("m@2"))["weight"]
    assert len(labels) and set(labels) <= set(values)


def test_a_label_whose_mark_only_the_separator_speaks_for_is_refused(versions):
    text = csv(pd.DataFrame({"count": np.arange(40) % 31, "price": [f"3.{600 + at}" for at in range(40)]}))
    versions.read(text, decimal=",", label=["price"])

    with pytest.raises(AmbiguousFile, match=r"'price'.*--decimal"):
        versions.read(text)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize(("earlier", "mark"), [",.", ".,", ",,", ".."])
def test_numbers_keep_their_size_whichever_mark_the_next_file_has(versions, earlier, mark, separator):
    versions.read(weights(earlier, ";")[0], decimal=earlier)
    text, values = weights(mark, separator)

    np.testing.assert_allclose(versions.read(text).values[:, 0], values)
    if mark != earlier:
        assert f"own cells show --decimal '{mark}'" in versions.notes
    elif mark == "," or separator == ";":
        assert f"read with --decimal '{mark}' as for m@1" in versions.notes


@pytest.mark.parametrize(("mark", "decimal"), [".,", ",."])
def test_thousands_marks_are_read_as_before(versions, mark, decimal):
    text, values = weights(mark, ";")
    versions.read(text, decimal=decimal)

    np.testing.assert_allclose(versions.read(text).values[:, 0], 1000 * values)
    assert f"read with --decimal '{decimal}' as for m@1" in versions.notes


def test_other_units_are_not_taken_for_another_mark(versions):
    versions.read(weights(".", ",", size=3000)[0])
    text, values = weights(".", ",")
    np.testing.assert_allclose(versions.read(text).values[:, 0], values)

    versions.read(weights(",", ";", size=3000)[0], fresh=True)
    with pytest.raises(AmbiguousFile, match="--decimal"):
        versions.read(weights(",", ";")[0])


def test_numbers_of_both_signs_keep_their_fractions(versions):
    def signed(mark, separator):
        return weights(mark, separator)[0].replace("\n3", "\n-3")

    versions.read(signed(",", ";"), decimal=",")

    assert np.abs(versions.read(signed(".", "\t")).values[:, 0]).max() < 5


def test_a_point_in_another_column_does_not_make_thousands_of_decimal_commas(versions):
    text, values = weights(",", ";")
    versions.read(text, decimal=",")

    dataset = versions.read(text.replace("\n", ".0\n").replace("count.0", "count"))

    np.testing.assert_allclose(dataset.values[:, 0], values)


def test_a_label_is_read_with_the_mark_of_the_inputs(versions):
    def priced(mark, separator):
        return weights(mark, separator)[0].replace(separator, f"{separator}1{mark}250{separator}")

    versions.read(priced(",", ";").replace("1,250", "price", 1), decimal=",", label=["price"])

    assert set(versions.read(priced(".", "\t").replace("1.250", "price", 1)).labels["price"]) == {1.25}


def test_dates_follow_the_file_and_else_the_last_file_that_told(versions):
    versions.read(dated("%d/%m/%Y", 12)[0], date_order="day-first")
    for date_format, last_day, note in [
        ("%d/%m/%Y", 12, "read with --date-order day-first as for m@1"),
        ("%m/%d/%Y", 28, "own cells show --date-order month-first"),
        ("%Y-%m-%d", 12, ""),
        ("%m/%d/%Y", 12, "read with --date-order month-first as for m@4"),
    ]:
        text, seconds = dated(date_format, last_day)
        dataset = versions.read(text)
        np.testing.assert_array_equal(dataset.values[:, 1], seconds)
        assert note in versions.notes and bool(note) == bool(versions.notes)
    assert dataset.schema.columns[1].date_format == "%d/%m/%Y", "callers' dates are written as before"
    with pytest.raises(AmbiguousFile, match="--date-order"):
        versions.read(dated("%d.%m.%Y", 12)[0])


def test_an_order_that_the_first_file_showed_is_noted_when_it_is_assumed(versions):
    versions.read(dated("%m/%d/%Y", 28)[0])
    text, seconds = dated("%m/%d/%Y", 12)

    np.testing.assert_array_equal(versions.read(text).values[:, 1], seconds)
    assert "--date-order month-first as for m@1" in versions.notes


def test_one_telling_cell_among_many_outweighs_the_inherited_order(versions):
    versions.read(dated("%d/%m/%Y", 12)[0], date_order="day-first")
    frame = numbers(30_000, "a").assign(day="03/04/2024")
    frame.loc[17_000, "day"] = "03/31/2024"

    assert versions.read(csv(frame)).values[0, 1] == pd.Timestamp("2024-03-04").timestamp()


def test_a_sources_settings_are_not_forced_on_a_model_made_from_it(versions):
    versions.read(weights(",", ";")[0] + "\nx;y\n1;2\n", decimal=",", last_line=41)
    source, versions.base = versions.base, None
    text, values = weights(".", ",", rows=90)

    np.testing.assert_allclose(versions.read(text, source).values[:, 0], values)
    versions.base = None
    assert len(versions.read(weights(",", ";", rows=70)[0] + "\nx;y\n1;2\n", source).values) == 70


# Settings that describe the model


def test_a_label_is_matched_whatever_its_case_and_outlives_a_file_without_it(versions):
    frame = samples.customers(60)
    names = versions.read(frame, label=["region"], ignore=["clock"]).schema.names

    assert versions.read(frame.drop(columns=["region", "clock"])).labels == {}
    assert "The label 'region' of m@1 is not in this file" in versions.notes
    dataset = versions.read(csv(frame.rename(columns=str.upper)))
    assert (dataset.schema.names, dataset.schema.labels) == (names, ["region"])
    assert list(dataset.labels["region"]) == list(frame.region)


def test_a_label_that_is_predicted_must_be_in_the_file(versions):
    versions.read(samples.customers(60), method="supervised-ae", label=["region"])
    with pytest.raises(InvalidOption, match="lacks the label 'region'"):
        versions.read(samples.customers(60).drop(columns="region"), method=None)


def test_columns_named_for_an_earlier_file_may_be_absent_when_others_are_chosen(versions):
    frame = samples.customers(60)
    versions.read(frame, ignore=["clock"], kind={"age": "number"})

    dataset = versions.read(frame.drop(columns=["clock", "age"]), label=["region"])

    assert dataset.schema.names == ["plan", "spend", "active", "joined"]
    with pytest.raises(InvalidOption, match="did you mean 'plan'"):
        versions.read(frame, label=["plna"])


def test_a_column_that_is_given_another_use_loses_its_earlier_one(versions):
    frame = samples.customers(60)
    versions.read(frame, label=["region"], ignore=["clock"])

    assert "clock" in versions.read(frame, kind={"clock": "number"}).schema.names
    assert versions.read(frame, ignore=["REGION", "clokc"]).labels == {}
    assert "There is no column 'clokc' to ignore" in versions.notes


def test_a_missing_value_token_is_kept_and_shown(versions):
    frame = numbers(40)
    frame.loc[:9, "a"] = -999
    versions.read(frame, na=["-999"])

    assert np.isnan(versions.read(frame).values[:, 0]).sum() == 10
    assert "'-999' as a gap, as for m@1" in versions.notes


def test_ratings_are_read_whole_and_with_their_own_mark(versions):
    def ratings(users, mark):
        lines = (
            f"u{user};i{item};{1 + (user + item) % 4}{mark}5\n" for user in range(users) for item in range(5)
        )
        return "user;item;rating\n" + "".join(lines)

    versions.read(ratings(12, ","), method="rbm-cf", decimal=",", last_line=51)
    dataset = versions.read(ratings(30, "."), method=None)

    assert (len(dataset.values), dataset.schema.scale) == (30, (1.5, 4.5))


def test_a_trained_chain_uses_every_row_and_the_files_own_mark(tmp_path, capfd):
    store, file = Store(tmp_path / "store"), tmp_path / "data.csv"
    file.write_text(weights(",", ";", rows=60)[0] + "\nx;y\n1;2\n")
    train(file, "m", store=store, method="pca", latent=1, decimal=",", last_line=61)
    file.write_text(weights(".", ",", rows=600)[0])

    outcome = train(file, "m", store=store)

    assert (outcome.promoted, outcome.metrics["rows"] + outcome.metrics["held_out_rows"]) == (True, 600)
    assert "own cells show --decimal '.'" in capfd.readouterr().err
    recipe = store.manifest("m").recipe
    assert (recipe.decimal, recipe.last_line) == (".", None)


def test_a_tick_box_that_gets_other_numbers_is_advised_a_kind_that_learns_them(versions):
    def survey(*answers):
        """A table whose first column repeats these answers."""
        return "seats,y\n" + "".join(f"{answer},{at % 7}.5\n" for at, answer in enumerate(answers * 10))

    assert versions.read(survey("1", "", "")).schema.columns[0].is_tick_box
    versions.read(later := survey("1", "", "2", "3"))
    assert "count as unknown. To learn them, pass --kind 'seats=category'." in versions.notes
    dataset = versions.read(later, kind={"seats": "category"})
    assert dataset.schema.columns[0].values == [1, 2, 3] and "unknown" not in versions.notes
    np.testing.assert_array_equal(dataset.values[:4, 0], [0, np.nan, 1, 2])
