"""Given rules are checked, solved and repaired, whatever a model guesses."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset
from latentry.training.features.calendar import civil_date, days_from_civil
from latentry.training.structure.building import build_structure
from latentry.training.structure.find import choose_rules
from latentry.training.structure.states import BLANK
from latentry.training.structure.statistics import explained_shares

OPEN_END = pd.Timestamp("9999-12-31")
RULES = [
    "net = qty * price * (1 - discount)",
    "total = net + shipping",
    "city -> country",
    "shipped >= ordered",
    "year is the year of ordered",
    "courier is blank exactly when delivery is standard",
    "ends is 9999-12-31 exactly when status is open",
    "price > 0",
    "shipping >= 0",
]


def orders(count=600, seed=0, start="2023-03-01"):
    random = np.random.default_rng(seed)
    ordered = pd.Timestamp(start) + pd.to_timedelta(random.integers(600 * 86400, size=count), "s")
    qty, price = random.integers(1, 9, count), random.uniform(5, 80, count).round(2)
    discount, city = random.choice([0, 0.1, 0.2], count), random.integers(6, size=count)
    net, shipping = (qty * price * (1 - discount)).round(2), random.uniform(2, 9, count).round(2)
    is_express, is_open = random.random(count) < 0.4, random.random(count) < 0.5
    ends = pd.Series(ordered.normalize() + pd.to_timedelta(random.integers(30, 90, count), "D"))
    return pd.DataFrame(
        {
            "ordered": ordered,
            "shipped": ordered + pd.to_timedelta(random.integers(600, 9000, count), "s"),
            "year": ordered.year,
            "qty": qty,
            "price": price,
            "discount": discount,
            "net": net,
            "shipping": shipping,
            "total": (net + shipping).round(2),
            "city": np.array(["Lyon", "Nice", "Bonn", "Kiel", "Graz", "Linz"])[city],
            "country": np.array(["FR", "DE", "AT"])[city // 2],
            "delivery": np.where(is_express, "express", "standard"),
            "courier": pd.Series(random.choice(["Arrow", "Bolt"], count)).where(is_express),
            "status": np.where(is_open, "open", "closed"),
            "ends": ends.astype("datetime64[s]").mask(is_open, OPEN_END),
        }
    )


class Table:
    """A frame's structure under stated rules, with rows as encoded frames."""

    def __init__(self, frame, rules):
        dataset = load_dataset(frame, ReadOptions())
        self.schema, self.rows = dataset.schema, pd.DataFrame(dataset.values, columns=dataset.schema.names)
        chosen = choose_rules(self.schema, dataset.values, rules, ["all"])
        self.structure = build_structure(self.schema, chosen, dataset.values)

    def encode(self, frame):
        return pd.DataFrame(self.schema.encode(frame).values, columns=self.schema.names)

    def guesses(self, count, seed=0):
        """Rows whose columns have nothing to do with each other."""
        random = np.random.default_rng(seed)
        return self.rows.apply(lambda cells: random.choice(cells.dropna(), count))

    def complete(self, rows, guesses):
        guess = self.structure.guess_from(torch.tensor(guesses.to_numpy()))
        outputs, _ = self.structure.complete(None if rows is None else torch.tensor(rows.to_numpy()), guess)
        return pd.DataFrame(outputs.numpy(), columns=self.schema.names)

    def broken(self, rows):
        return pd.DataFrame(self.structure.broken(torch.tensor(rows.to_numpy())).numpy() > 0)

    def at_fault(self, rows):
        sound = self.structure.without_faults(torch.tensor(rows.to_numpy())).numpy()
        return pd.DataFrame(np.isnan(sound), columns=self.schema.names) & rows.notna()

    def penalties(self, rows):
        return self.structure.penalties(torch.tensor(rows.to_numpy())).numpy()


@pytest.fixture(scope="module")
def table():
    return Table(orders(), RULES)


def test_sound_rows_break_nothing_however_late_they_are(table):
    later = table.encode(orders(seed=1, start="2031-01-01"))

    assert not table.broken(later).any(axis=None) and not table.penalties(later).any()
    assert not table.at_fault(later).any(axis=None)
    pd.testing.assert_frame_equal(table.complete(later, table.guesses(len(later))), later)


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32 - 1))
def test_any_guess_becomes_a_row_that_obeys(table, seed):
    rows = table.complete(None, table.guesses(200, seed))

    assert (rows.net - rows.qty * rows.price * (1 - rows.discount)).abs().max() < 0.00501
    assert (rows.total == (rows.net + rows.shipping).round(2)).all()
    assert (rows.shipped >= rows.ordered).all()
    assert (rows.year == pd.to_datetime(rows.ordered, unit="s").dt.year).all()
    assert not table.broken(rows).any(axis=None)
    assert 0.3 < rows.courier.isna().mean() < 0.9 and rows.drop(columns="courier").notna().all(axis=None)


@pytest.mark.parametrize(
    "hidden",
    [
        ["net"],
        ["total"],
        ["qty"],
        ["discount"],
        ["shipping"],
        ["country"],
        ["year"],
        ["status"],
        ["delivery"],
        ["net", "total"],
        ["qty", "net"],
    ],
    ids=" and ".join,
)
def test_gaps_that_rules_determine_are_filled_exactly(table, hidden):
    rows = table.encode(orders(seed=2, start="2026-01-01"))

    filled = table.complete(rows.assign(**dict.fromkeys(hidden, np.nan)), table.guesses(len(rows)))

    pd.testing.assert_frame_equal(filled, rows)


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32 - 1))
def test_given_cells_stay_and_a_row_does_not_depend_on_its_batch(table, seed):
    rows = table.rows[:50].mask(np.random.default_rng(seed).random((50, table.schema.width)) < 0.4)
    guesses = table.guesses(50, seed)

    filled = table.complete(rows, guesses)

    pd.testing.assert_frame_equal(filled.where(rows.notna()), rows)
    pd.testing.assert_frame_equal(table.complete(rows[:1], guesses[:1]), filled[:1])
    assert filled.drop(columns="courier").notna().all(axis=None)


def test_a_guess_gives_way_to_the_cells_that_follow_from_it(table):
    rows = table.rows.assign(city=np.nan, ordered=np.nan, shipped=np.nan, ends=np.nan)

    filled = table.complete(rows, table.guesses(len(rows)))

    assert not table.broken(filled).any(axis=None)
    assert filled.ordered.nunique() > 100


def test_a_guessed_part_leaves_the_others_nothing_negative():
    random = np.random.default_rng(0)
    parts = pd.DataFrame(random.exponential(10, (300, 3)).round(2), columns=list("abc"))
    table = Table(
        parts.assign(total=parts.sum(axis=1).round(2)), ["total = a + b + c", "a >= 0", "b >= 0", "c >= 0"]
    )

    filled = table.complete(table.rows.assign(a=np.nan, b=np.nan, c=np.nan), table.guesses(300))

    assert (filled >= 0).all(axis=None) and np.allclose(filled.a + filled.b + filled.c, filled.total)


def test_a_factor_of_zero_leaves_the_guess(table):
    rows = table.rows[:20].assign(qty=0.0, price=np.nan)

    assert table.complete(rows, table.guesses(20)).price.between(5, 80).all()


@pytest.mark.parametrize(
    ("column", "wrong"),
    [
        ("net", lambda rows: rows.net + 3),  # it stands in two formulas
        ("price", lambda rows: -rows.price),
        ("total", lambda rows: rows.total * 0 + 1),  # no part could be that small
        ("country", lambda rows: (rows.country + 1) % 3),
        ("year", lambda rows: rows.year - 1),
    ],
)
def test_a_cell_that_is_plainly_at_fault_is_the_only_one_blamed(table, column, wrong):
    rows = table.rows[table.rows.net > 20]
    rows = rows.assign(**{column: wrong(rows)}).reset_index(drop=True)

    at_fault = table.at_fault(rows)

    assert (table.penalties(rows) > 1).all()
    assert at_fault[column].all() and not at_fault.drop(columns=column).any(axis=None)


@pytest.mark.parametrize(
    "alter",
    [
        lambda rows: rows.assign(ordered=rows.shipped, shipped=rows.ordered, year=np.nan),
        lambda rows: rows.assign(total=rows.total + 1),  # or the shipping is wrong
        lambda rows: rows.assign(delivery=1 - rows.delivery),
        lambda rows: rows.assign(status=1 - rows.status),
    ],
)
def test_a_row_with_two_suspects_is_flagged_and_left_alone(table, alter):
    rows = alter(table.rows)

    assert (table.penalties(rows) > 1).all()
    assert not table.at_fault(rows).any(axis=None)


def test_a_key_that_contradicts_two_look_ups_spares_both():
    product = np.arange(400) % 8
    frame = pd.DataFrame(
        {
            "product": [f"p{at}" for at in product],
            "aisle": np.array(["x", "y"])[product % 2],
            "brand": np.array(["u", "v"])[product // 4],
        }
    )
    table = Table(frame, ["product -> aisle", "product -> brand"])

    rows = table.rows.assign(product=7 - table.rows["product"])

    assert table.broken(rows).all(axis=None) and not table.at_fault(rows).any(axis=None)


@pytest.mark.parametrize(("share", "stays"), [(0.6, True), (0.03, False)])
def test_columns_that_are_blank_together_stay_so_only_if_that_is_common(share, stays):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"code": random.choice(["A", "B"], 600), "rate": random.random(600)})
    frame = frame.mask(np.tile(random.random((600, 1)) < share, 2)).assign(other=random.random(600))
    table = Table(frame, ["rate is blank exactly when code is blank"])

    filled = table.complete(table.rows, table.guesses(600))

    assert (filled.isna() == (table.rows.isna() & stays)).all(axis=None)


def test_a_date_beyond_belief_is_an_anomaly_and_a_placeholder_is_not(table):
    for year, is_odd in ((1562, True), (1990, True), (2022, False), (2035, False), (2204, True)):
        rows = table.encode(orders(50, start="2023-01-01").assign(status="open", ends=OPEN_END))
        rows = rows.assign(ordered=(year - 1969.9) * 31_556_952, shipped=np.nan, year=np.nan)
        assert ((table.penalties(rows) > 1) == is_odd).all(), year


@pytest.mark.parametrize("frequency", ["MS", "ME", "B"])
def test_dates_keep_to_month_starts_month_ends_and_working_days(frequency):
    days = pd.date_range("2015-01-01", periods=90, freq=frequency)
    table = Table(pd.DataFrame({"day": np.tile(days, 3), "x": np.arange(270) % 11 / 3}), [])
    guesses = table.rows.assign(day=np.linspace(*table.rows.day.quantile([0.1, 0.9]), 270))

    filled = pd.to_datetime(table.complete(None, guesses).day, unit="s")

    assert filled.isin(days).all() and filled.nunique() > 50


@given(day=st.integers(-719_162, 2_932_896))
def test_days_become_civil_dates_and_back(day):
    parts = civil_date(torch.tensor([day], dtype=torch.float64))

    assert "{:04.0f}-{:02.0f}-{:02.0f}".format(*torch.cat(parts).tolist()) == str(np.datetime64(day, "D"))
    assert days_from_civil(*parts).item() == day


def test_a_premium_price_is_no_placeholder():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"price": random.choice([4.5, 6, 7.5, 9, 10.5, 12.5, 99], 400), "qty": random.integers(1, 9, 400)}
    )
    table = Table(frame.assign(total=frame.price * frame.qty), ["total = price * qty"])

    pd.testing.assert_frame_equal(
        table.complete(table.rows.assign(total=np.nan), table.guesses(400)), table.rows
    )


def test_both_of_a_dates_placeholders_are_states():
    frame = orders()[["ordered", "ends"]]
    frame.loc[:40, "ends"] = pd.Timestamp("1900-01-01")
    table = Table(frame, ["ends >= ordered"])

    samples = table.complete(None, table.guesses(600))

    assert not table.penalties(table.rows).any()
    assert set(samples.ends[(samples.ends - samples.ordered).abs() > 2e8]) == {
        table.rows.ends.min(),
        table.rows.ends.max(),
    }


def test_a_constant_column_is_explained_by_nothing():
    classes, constant = np.arange(300.0) % 2, np.where(np.arange(300) % 7, 0.1, np.nan)
    assert explained_shares(classes, constant[None])[0] <= 0


def test_a_sampled_blank_that_a_sum_counts_as_zero_adds_nothing():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.uniform(1, 9, (300, 2)).round(2), columns=["fare", "tip"])
    frame.loc[:100, "tip"] = np.nan
    table = Table(frame.assign(total=frame.sum(axis=1).round(2)), ["total = fare + tip"])
    guess = table.structure.guess_from(torch.tensor(table.guesses(50).to_numpy()))
    guess.states[1] = BLANK

    fare, tip, total = table.structure.complete(None, guess)[0].T

    assert tip.isnan().all() and torch.equal(total, fare)


def test_a_year_with_no_date_advances_only_in_a_file_in_its_order():
    frame = pd.DataFrame({"year": np.repeat([2021, 2022, 2023], 40), "sales": np.arange(120) % 17 / 4})

    assert Table(frame, []).structure.advancing == ("year",)
    assert Table(frame.sample(frac=1, random_state=0), []).structure.advancing == ()


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    issued = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(180, size=500), "D")
    term, principal = random.choice([12, 37, 60], 500), 500 * random.integers(2, 80, 500)
    repaid = (principal * random.random(500)).round(2)
    frame = pd.DataFrame(
        {
            "issued": issued,
            "week": issued.isocalendar().week.to_numpy(int),
            "term": term,
            "due": [
                day + pd.DateOffset(months=int(months)) for day, months in zip(issued, term, strict=True)
            ],
            "principal": principal,
            "repaid": repaid,
            "owed": (principal - repaid).round(2),
        }
    )
    return Table(
        frame, ["term = due - issued", "principal = repaid + owed", "week = week(issued)", "owed >= 0"]
    )


def test_samples_keep_a_round_total_and_a_term_of_few_values(loans):
    rows = loans.complete(None, loans.guesses(500))

    assert not loans.broken(rows).any(axis=None)
    assert not (rows.principal % 500).any() and set(rows.term) == {12, 37, 60}


@pytest.mark.parametrize("hidden", ["due", "term", "week", "principal"])
def test_calendar_months_and_weeks_are_filled_exactly(loans, hidden):
    filled = loans.complete(loans.rows.assign(**{hidden: np.nan}), loans.guesses(500))

    pd.testing.assert_frame_equal(filled, loans.rows)


def test_half_a_year_of_loans_shows_no_seasons_however_long_they_run(loans):
    assert not loans.structure.solver.dates.cycles[0].any()


def test_a_running_balance_advances_and_a_smooth_reading_does_not():
    amounts = np.random.default_rng(0).normal(0, 80, 300).round(2)
    frame = pd.DataFrame(
        {
            "amount": amounts,
            "balance": amounts.cumsum().round(2),
            "heat": np.sin(np.arange(300) / 30).round(3),
        }
    )

    assert Table(frame, []).structure.advancing == Table(frame[::-1], []).structure.advancing == ("balance",)


def test_a_column_of_0_and_1_in_a_formula_is_solved_and_stays_0_or_1():
    random = np.random.default_rng(0)
    stock, lost = random.integers(5, 300, 200), random.integers(2, size=200)
    table = Table(pd.DataFrame({"stock": stock, "lost": lost, "left": stock - lost}), ["left = stock - lost"])
    hidden, guesses = table.rows.assign(lost=np.nan), table.guesses(200)

    assert table.schema.columns[1].kind == "boolean"
    pd.testing.assert_frame_equal(table.complete(hidden, guesses), table.rows)
    assert set(table.complete(hidden.assign(left=stock + lost * 9 - 4.0), guesses).lost) == {0, 1}
    assert not table.broken(table.complete(None, guesses)).any(axis=None)
    assert not table.broken(table.rows.assign(lost=-1.0)).any(axis=None)  # an unknown value


def test_sampled_parts_keep_a_difference_from_turning_negative():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"had": random.integers(50, size=400), "got": random.integers(50, size=400)})
    frame["sold"] = random.integers(0, frame.had + frame.got + 1)
    table = Table(
        frame.assign(left=frame.had + frame.got - frame.sold), ["left = had + got - sold", "left >= 0"]
    )

    assert not table.broken(table.complete(None, table.guesses(400))).any(axis=None)
