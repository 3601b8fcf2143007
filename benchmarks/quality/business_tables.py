"""Business tables, real and generated, each with its true rules as plain checks on the user's columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from ..datasets import data_file

START, OPEN_END = pd.Timestamp("2024-01-01"), pd.Timestamp("9999-12-31")
_DAY = pd.Timedelta(days=1)
_SIX_MONTHS = 182 * _DAY  # whole weeks, so that a shifted row keeps its weekday
_HALF_CENT = 0.005001
_TRAINING_ROWS, _FRESH_ROWS = 3000, 2000
_TRAINING_SHARE = 0.7  # of a real table
_BROKEN_SHARE = 0.01


class Check(NamedTuple):
    """A true rule of a table."""

    name: str
    holds: Callable[[pd.DataFrame], pd.Series]
    column: str  # the cell that is altered to break it
    wrong: Callable[[pd.DataFrame], pd.Series] | None = None  # its new value; by default, another row's
    determines: tuple[str, ...] = ()  # the cells that follow exactly from the others
    key: str | None = None  # of a look-up, which can be known only for the keys that training saw

    def broken(self, rows: pd.DataFrame, random: Generator) -> pd.DataFrame:
        """Alter one cell in each row, and return the rows that then break the rule."""
        cells = self.wrong(rows) if self.wrong else rows[self.column].iloc[random.permutation(len(rows))]
        altered = rows.assign(**{self.column: cells.set_axis(rows.index)})
        return altered[~self.holds(altered)]


@dataclass(frozen=True)
class BusinessTable:
    """Rows to train on, other rows like them, and the rules that they follow."""

    training: pd.DataFrame
    fresh: pd.DataFrame
    later: pd.DataFrame | None  # six months on, if the table advances with the calendar
    checks: tuple[Check, ...]

    def obeys(self, rows: pd.DataFrame) -> pd.Series:
        """Whether each row passes every check."""
        return pd.concat([check.holds(rows) for check in self.checks], axis=1).all(axis=1)


def _equals(target: str, formula: Callable[[pd.DataFrame], pd.Series], *solvable: str) -> Check:
    """`target` is `formula`, to the cent. The `solvable` parts follow exactly from it, too."""

    def holds(rows: pd.DataFrame) -> pd.Series:
        return (rows[target] - formula(rows)).abs() <= _HALF_CENT

    return Check(f"{target}'s formula", holds, target, determines=(target, *solvable))


def _follows(target: str, key: str, values: dict) -> Check:
    def holds(rows: pd.DataFrame) -> pd.Series:
        return rows[key].isna() | rows[target].eq(rows[key].map(values))

    return Check(f"{target} by {key}", holds, target, determines=(target,), key=key)


def _follows_in(rows: pd.DataFrame, target: str, key: str) -> Check:
    """The look-up that a real table's `rows` show."""
    return _follows(target, key, rows.groupby(key)[target].first().to_dict())


def _not_before(late: str, early: str) -> Check:
    """Broken by putting `late` as far before `early` as it was after it. It may be blank."""

    def mirrored(rows: pd.DataFrame) -> pd.Series:
        return rows[early] - (rows[late].mask(rows[late] == OPEN_END) - rows[early])

    return Check(f"{late} not before {early}", lambda rows: ~(rows[late] < rows[early]), late, mirrored)


def _not_negative(column: str) -> Check:
    return Check(f"{column}'s sign", lambda rows: ~(rows[column] < 0), column, lambda rows: -rows[column])


def _given_only_for(column: str, other: str, value: str) -> Check:
    def holds(rows: pd.DataFrame) -> pd.Series:
        return rows[column].notna() == rows[other].eq(value)

    return Check(f"{column} only for {value}", holds, column)


def _days(random: Generator, count: int, start: pd.Timestamp, span: int) -> pd.Series:
    """Random days, in order."""
    return pd.Series(start + np.sort(random.integers(span, size=count)) * _DAY)


def _clock(hours: np.ndarray) -> pd.TimedeltaIndex:
    return pd.to_timedelta((3600 * hours).round(), unit="s")


_COUNTRIES = {"Lyon": "FR", "Paris": "FR", "Lille": "FR", "Bonn": "DE", "Berlin": "DE", "Porto": "PT"}
_PRICES = {"cable": 7.0, "lamp": 32.0, "chair": 115.0, "screen": 210.0, "desk": 340.0}


def orders(random: Generator, count: int, start: pd.Timestamp, span: int) -> pd.DataFrame:
    """A shop's order lines. Prices vary about each product's own, and only express orders have a courier."""
    ordered = _days(random, count, start, span) + _clock(random.normal(15, 4, count) % 24)
    product = pd.Series(random.choice(list(_PRICES), count, p=[0.35, 0.25, 0.2, 0.12, 0.08]))
    price = (product.map(_PRICES) * random.lognormal(0, 0.15, count)).round(2)
    qty = 1 + random.poisson(12 / np.sqrt(price))
    discount = random.choice([0, 0.05, 0.1, 0.25], count, p=[0.6, 0.15, 0.2, 0.05])
    net = (qty * price * (1 - discount)).round(2)
    tax, is_express = (0.2 * net).round(2), random.random(count) < 0.3
    city = pd.Series(random.choice(list(_COUNTRIES), count))
    return pd.DataFrame(
        {
            "ordered": ordered,
            "shipped": ordered + _clock(random.gamma(3, np.where(is_express, 3, 20))),
            "product": product,
            "qty": qty,
            "price": price,
            "discount": discount,
            "net": net,
            "tax": tax,
            "total": (net + tax).round(2),
            "delivery": np.where(is_express, "express", "standard"),
            "courier": pd.Series(random.choice(["Arrow", "Bolt", "Comet"], count)).where(is_express),
            "city": city,
            "country": city.map(_COUNTRIES),
        }
    )


_ORDER_CHECKS = (
    _not_before("shipped", "ordered"),
    _equals("net", lambda rows: rows.qty * rows.price * (1 - rows.discount), "qty"),
    _equals("tax", lambda rows: 0.2 * rows.net),
    _equals("total", lambda rows: rows.net + rows.tax),
    _given_only_for("courier", "delivery", "express"),
    _follows("country", "city", _COUNTRIES),
)
_SEAT_PRICES = {"basic": 9.5, "team": 24.0, "business": 49.9}


def subscriptions(random: Generator, count: int, start: pd.Timestamp, span: int) -> pd.DataFrame:
    """Contracts, of which the active ones end on 9999-12-31. Most have had no refund."""
    started, is_active = _days(random, count, start, span), random.random(count) < 0.6
    level = random.choice(3, count, p=[0.5, 0.35, 0.15])
    plan = pd.Series(np.array(list(_SEAT_PRICES))[level])
    seats = 1 + random.poisson(2 + 9 * level)
    fee = (seats * plan.map(_SEAT_PRICES)).round(2)
    is_refunded = random.random(count) < np.where(is_active, 0.05, 0.3)
    return pd.DataFrame(
        {
            "started": started,
            "ends": (started + random.geometric(1 / 60, count) * _DAY).mask(is_active, OPEN_END),
            "status": np.where(is_active, "active", "cancelled"),
            "reason": pd.Series(random.choice(["price", "moved", "unused"], count)).mask(is_active),
            "plan": plan,
            "seat_price": plan.map(_SEAT_PRICES),
            "seats": seats,
            "monthly_fee": fee,
            "refund": (is_refunded * fee * random.uniform(0.1, 0.9, count)).round(2),
            "logins": random.poisson(seats * np.where(is_active, 12, 3)),
        }
    )


_SUBSCRIPTION_CHECKS = (
    _not_before("ends", "started"),
    Check("open while active", lambda rows: rows.ends.eq(OPEN_END) == rows.status.eq("active"), "status"),
    _given_only_for("reason", "status", "cancelled"),
    _follows("seat_price", "plan", _SEAT_PRICES),
    _equals("monthly_fee", lambda rows: rows.seats * rows.seat_price, "seats"),
    _not_negative("refund"),
)
_HALLS = {"press A": "north", "press B": "north", "lathe A": "south", "lathe B": "south", "mill": "east"}


def machine_log(random: Generator, count: int, start: pd.Timestamp, span: int) -> pd.DataFrame:
    """A factory's readings, with the year, the month, and a meter that only rises."""
    time = (_days(random, count, start, span) + _clock(random.uniform(0, 23.99, count))).sort_values()
    time, machine = time.reset_index(drop=True), pd.Series(random.choice(list(_HALLS), count))
    load = (random.beta(5, 2, count) * np.where(time.dt.hour.between(6, 21), 100, 40)).round(1)
    made = random.poisson(2 * load)
    scrapped, is_faulty = random.binomial(made, 0.04), random.random(count) < 0.08
    return pd.DataFrame(
        {
            "time": time,
            "year": time.dt.year,
            "month": time.dt.month,
            "meter": (2_000_000 + 900 * (time - START) / _DAY).round().astype(int),
            "machine": machine,
            "hall": machine.map(_HALLS),
            "load": load,
            "temperature": (30 + 0.4 * load + 9 * is_faulty + random.normal(0, 2, count)).round(1),
            "made": made,
            "scrapped": scrapped,
            "good": made - scrapped,
            "state": np.where(is_faulty, "fault", "running"),
            "fault": pd.Series(random.choice(["jam", "overheat", "sensor"], count)).where(is_faulty),
        }
    )


_LOG_CHECKS = (
    _equals("year", lambda rows: rows.time.dt.year),
    _equals("month", lambda rows: rows.time.dt.month),
    _follows("hall", "machine", _HALLS),
    _equals("good", lambda rows: rows.made - rows.scrapped, "made", "scrapped"),
    _given_only_for("fault", "state", "fault"),
)
_TERMS = {"trade": 30, "public": 60, "retail": 14}


def invoices(random: Generator, count: int, start: pd.Timestamp, span: int) -> pd.DataFrame:
    """Invoices that are issued on weekdays from 9 to 17. Those that are still open have no day of payment."""
    day = pd.Series(np.sort(random.choice(pd.bdate_range(start, start + span * _DAY), count)))
    sector = pd.Series(random.choice(list(_TERMS), count, p=[0.5, 0.2, 0.3]))
    hours, rate = random.gamma(2, 8, count).round(1) + 0.5, random.choice([60, 85, 120], count)
    labour, is_paid = (hours * rate).round(2), random.random(count) < 0.8
    parts = ((random.random(count) < 0.6) * random.lognormal(5, 1, count)).round(2)
    return pd.DataFrame(
        {
            "issued": day + _clock(random.uniform(9, 17, count)),
            "due": day + sector.map(_TERMS) * _DAY,
            "paid": (day + (1 + random.poisson(0.8 * sector.map(_TERMS))) * _DAY).where(is_paid),
            "status": np.where(is_paid, "paid", "open"),
            "sector": sector,
            "terms": sector.map(_TERMS),
            "hours": hours,
            "rate": rate,
            "labour": labour,
            "parts": parts,
            "amount": (labour + parts).round(2),
        }
    )


_INVOICE_CHECKS = (
    _not_before("due", "issued"),
    _not_before("paid", "issued"),
    _given_only_for("paid", "status", "paid"),
    _follows("terms", "sector", _TERMS),
    _equals("labour", lambda rows: rows.hours * rows.rate, "hours", "rate"),
    _equals("amount", lambda rows: rows.labour + rows.parts, "parts"),
)

# Each generator, the days that its training rows span, and its rules.
GENERATED = {
    "orders": (orders, 365, _ORDER_CHECKS),
    "subscriptions": (subscriptions, 730, _SUBSCRIPTION_CHECKS),
    "log": (machine_log, 450, _LOG_CHECKS),
    "invoices": (invoices, 120, _INVOICE_CHECKS),
}


def generated_table(name: str, seed: int, broken_share: float = 0.0) -> BusinessTable:
    """One of `GENERATED`. That share of its training rows each break a rule; its other rows are sound."""
    (draw, span, checks), random = GENERATED[name], np.random.default_rng(seed)
    training, fresh = (draw(random, count, START, span) for count in (_TRAINING_ROWS, _FRESH_ROWS))
    later = draw(random, _FRESH_ROWS, START + span * _DAY + _SIX_MONTHS, 30)
    for check in checks:
        count = round(broken_share * len(training) / len(checks))
        broken = check.broken(training, random).sample(count, random_state=random)
        training.loc[broken.index, check.column] = broken[check.column]
    return BusinessTable(training, fresh, later, checks)


def _taxis() -> tuple[pd.DataFrame, tuple[Check, ...]]:
    def adds_up(rows: pd.DataFrame) -> pd.Series:
        surcharges = rows.total - rows.fare - rows.tip - rows.tolls
        return surcharges.between(-_HALF_CENT, 7.8 + _HALF_CENT)  # the range of the real rides'

    rides = pd.read_csv(data_file("business/taxis.csv"), parse_dates=["pickup", "dropoff"])
    boroughs = (_follows_in(rides, f"{end}_borough", f"{end}_zone") for end in ("pickup", "dropoff"))
    return rides, (_not_before("dropoff", "pickup"), Check("total's parts", adds_up, "total"), *boroughs)


def _salaries() -> tuple[pd.DataFrame, tuple[Check, ...]]:
    staff = pd.read_csv(data_file("business/employee-salaries.csv.gz"), parse_dates=["date_first_hired"])
    return staff, (
        _equals("year_first_hired", lambda rows: rows.date_first_hired.dt.year),
        _follows_in(staff, "department_name", "department"),
        _not_negative("current_annual_salary"),
    )


def _telco() -> tuple[pd.DataFrame, tuple[Check, ...]]:
    def lacks(column: str, other: str, text: str) -> Check:
        def holds(rows: pd.DataFrame) -> pd.Series:
            return rows[column].eq(text) == rows[other].eq("No")

        return Check(f"{column} without {other}", holds, column)

    extras = ("OnlineSecurity", "OnlineBackup", "DeviceProtection", "TechSupport", "StreamingTV")
    return pd.read_csv(data_file("business/telco.csv"), na_values=" ").drop(columns="customerID"), (
        *(lacks(extra, "InternetService", "No internet service") for extra in (*extras, "StreamingMovies")),
        lacks("MultipleLines", "PhoneService", "No phone service"),
        _not_negative("MonthlyCharges"),
    )


def _titanic() -> tuple[pd.DataFrame, tuple[Check, ...]]:
    people = pd.read_csv(data_file("business/titanic.csv"))
    pairs = (("class", "pclass"), ("embark_town", "embarked"), ("alive", "survived"), ("adult_male", "who"))
    return people, (*(_follows_in(people, *pair) for pair in pairs), _not_negative("fare"))


_REAL = {"taxis": _taxis, "salaries": _salaries, "telco": _telco, "titanic": _titanic}
NAMES = (*_REAL, *(name + suffix for name in GENERATED for suffix in ("", "-broken")))


def business_table(name: str, seed: int) -> BusinessTable:
    """One of `NAMES`. A real table is split at random, and its later rows are the fresh ones, shifted."""
    if name not in _REAL:
        return generated_table(name.removesuffix("-broken"), seed, _BROKEN_SHARE * name.endswith("-broken"))
    rows, checks = _REAL[name]()
    is_training = np.random.default_rng(seed).random(len(rows)) < _TRAINING_SHARE
    fresh, later = rows[~is_training], None
    if name == "taxis":
        later = fresh.assign(pickup=fresh.pickup + _SIX_MONTHS, dropoff=fresh.dropoff + _SIX_MONTHS)
    return BusinessTable(rows[is_training], fresh, later, checks)
