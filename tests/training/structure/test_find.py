"""Rules are found despite faults and blanks, and chance patterns are not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.training.structure.find import MAX_RULES, choose_rules, find_rules
from latentry.training.structure.text import describe
from support.rule_tables import DAY, OPEN_END, START, category, days, money, shop, table, times

SEEDS = st.integers(0, 2**16)


def found(schema, values, *, signs=False):
    """The texts of the rules, or else of the signs."""
    return [describe(rule, schema) for rule in find_rules(schema, values) if (rule.kind == "sign") == signs]


def parts(dates):
    months = dates.astype("datetime64[s]").astype("datetime64[M]").astype(int)
    return months // 12 + 1970, months % 12 + 1


def planted(random, count):
    """For each rule's text, the columns that it is about. The last is the one that faults alter."""
    a, b, qty = money(random, count), money(random, count, 2), random.integers(1, 12, count)
    rate, group = random.choice([0, 0.05, 0.25], count), random.integers(3, size=count)
    day, key = START + DAY * random.integers(900, size=count), random.integers(20, size=count)
    time, wait = day + random.integers(DAY, size=count), random.lognormal(7, 0.7, count).round()
    many = {name: money(random, count, size) for name, size in zip("abcdef", [3, 3, 2, 2, 1, 1], strict=True)}
    toll, born = 5.76 * (random.random(count) < 0.1), day - DAY * random.integers(7000, 30000, count)
    celsius = random.normal(12, 9, count).round(1)
    return {
        "x = a + b + c + d + e + f": many | {"x": sum(many.values()).round(2)},
        "x = a + b + toll": {"a": a, "b": b, "toll": toll, "x": (a + b + toll).round(2)},
        "x = 0.2 * a": {"a": a, "x": (0.2 * a).round(2)},
        "x = 1.8 * c + 32": {"c": celsius, "x": (1.8 * celsius + 32).round(1)},
        "x = a / b": {"a": a, "b": b, "x": (a / b).round(2)},
        "x = qty * a + b": {"qty": qty, "a": a, "b": b, "x": (qty * a + b).round(2)},
        "x = qty * a * (1 - d)": {"qty": qty, "a": a, "d": rate, "x": (qty * a * (1 - rate)).round(2)},
        "x = a + b + a remainder": {"a": 5 * a, "b": 5 * b, "x": 5 * (a + b) + random.choice([1, 3], count)},
        "x = qty * a * a factor": {"qty": qty, "a": a, "x": qty * a * random.normal(1, 0.02, count)},
        "x = start + qty days": {"start": days(day), "qty": qty, "x": days(day + DAY * qty)},
        "x = start + qty days, rounded down": {"start": times(time), "qty": qty, "x": days(day + DAY * qty)},
        "x = start + 30 days": {"start": days(day), "x": days(day + 30 * DAY)},
        "x = the minutes from a to b, rounded down": {
            "a": times(time),
            "b": times(time + wait),
            "x": wait // 60,
        },
        "x = the years from a to b, rounded down": {
            "a": days(born),
            "b": days(day),
            "x": (day - born) // (365.25 * DAY),
        },
        "x is not before start": {"start": times(time), "x": times(time + wait)},
        "x is not before time": {"time": times(time), "x": days(day + DAY * group)},
        "x is at least a": {"a": a, "x": (a + random.exponential(5, count)).round(2)},
        "x follows from key": {"key": category(key), "x": category(key % 4)},
        "x follows from product": {"product": category(key), "x": money(random, 20)[key]},
        "x is the year of day": {"day": days(day), "x": parts(day)[0]},
        "x follows from the weekday of day": {"day": days(day), "x": category((day - START) // DAY % 7 > 4)},
        "x is blank exactly when g is a": {"g": category(group), "x": np.where(group == 0, np.nan, a)},
        "x is blank exactly when a is 0": {"a": a * (group > 0), "x": np.where(group == 0, np.nan, b)},
        "x is 9999-12-31 exactly when g is a": {
            "g": category(group),
            "x": days(np.where(group, day, OPEN_END)),
        },
        "x is 0 whenever g is a": {"g": category(group), "x": a * (group > 0) * (qty > 1)},
    }


@pytest.mark.parametrize("text", planted(np.random.default_rng(0), 50))
@settings(max_examples=3)
@given(SEEDS, st.sampled_from([400, 2000]))
def test_a_planted_rule_is_found_though_one_row_in_a_hundred_breaks_it(text, seed, count):
    random = np.random.default_rng(seed)
    others = {"noise": random.normal(50, 10, count), "kind": category(random.integers(4, size=count))}
    schema, values = table(others | planted(random, count)[text])
    values[: count // 100, -1] = values[-(count // 100) :, -1]
    values[random.random(count) < 0.05, -2] = np.nan
    texts = found(schema, values)
    assert any(own.startswith(text) for own in texts), texts
    assert not any("noise" in own or "kind" in own for own in texts)


@settings(max_examples=15)
@given(SEEDS, st.sampled_from([40, 100, 300, 3000]))
def test_shuffled_columns_have_no_rule_but_signs(seed, count):
    schema, values = shop(count, seed)
    assert found(schema, np.random.default_rng(seed).permuted(values, axis=0)) == []


def test_a_chain_of_formulas_is_listed_link_by_link_and_nothing_that_it_implies():
    random = np.random.default_rng(0)
    qty, price = random.integers(1, 9, 2000), money(random, 2000)
    net = (qty * price).round(2)
    tax = (0.2 * net).round(2)
    columns = {"total": (net + tax).round(2), "tax": tax, "net": net, "qty": qty, "price": price}
    assert sorted(found(*table(columns))) == ["net = qty * price", "tax = 0.2 * net", "total = tax + net"]


def test_orderings_look_ups_and_blanks_are_not_listed_again_through_a_third_column():
    random = np.random.default_rng(0)
    dates = START + DAY * (random.integers(300, size=600) + random.poisson(2, (3, 600)).cumsum(axis=0))
    zone, gaps = random.integers(24, size=600), np.where(random.random(600) < 0.3, np.nan, 1)
    columns = {name: days(own) for name, own in zip("abc", dates, strict=True)}
    columns |= {"zone": category(zone), "town": category(zone // 4), "code": category(5 - zone // 4)}
    columns |= {name: gaps * random.normal(size=600) for name in "xyz"}
    assert sorted(found(*table(columns))) == [
        "b is not before a",
        "c is not before b",
        "code follows from town",
        "town follows from zone",
        "y is blank exactly when x is blank",
        "z is blank exactly when x is blank",
    ]


def test_a_look_up_lists_the_keys_that_the_sample_misses():
    keys = np.random.default_rng(0).integers(6, size=40_000)
    keys[:20] = np.arange(6, 26)
    (rule,) = find_rules(*table({"key": category(keys), "value": category(keys % 3)}))
    assert dict(zip(rule.keys, rule.values, strict=True)) == {key: key % 3 for key in range(26)}


def test_a_remainder_leaves_out_faults_and_has_room_for_fresh_rows():
    random = np.random.default_rng(0)
    a, b, rests = money(random, 300, 5), money(random, 300, 4), random.normal(0, 1, 300)
    rests[:3] = [30, -40, 25]
    low, high = find_rules(*table({"a": a, "b": b, "x": (a + b + rests).round(2)}))[0].remainder
    assert -10 < low < -3.5 and 3.5 < high < 10


@settings(max_examples=5)
@given(SEEDS)
def test_a_strong_correlation_or_a_gaussian_tail_is_no_rule(seed):
    random = np.random.default_rng(seed)
    base, noise = random.normal(0, 10, 2000), random.normal(size=(4, 2000))
    columns = {
        "a": base,
        "b": base + 2.4 + noise[0],
        "c": 0.7 * base + 0.1 * noise[1],
        "tail": 2.4 + noise[2],
    }
    columns |= {"sent": times(START + DAY * base), "due": times(START + DAY * (base + 2.4 + noise[3]))}
    schema, values = table(columns)
    values[:, 4] += random.normal(0, DAY / 9, 2000)
    assert find_rules(schema, values) == []


def test_signs_survive_faults_and_are_strict_only_where_no_zero_is_to_be_expected():
    random = np.random.default_rng(0)
    columns = {
        "price": money(random, 1000),
        "qty": random.integers(1, 9, 1000),
        "debit": -money(random, 1000),
    }
    columns |= {
        "kids": random.poisson(1, 1000),
        "rare": 1 + random.poisson(4, 1000),
        "gain": random.normal(size=1000),
    }
    schema, values = table(columns)
    values[:10] *= -1
    assert found(schema, values, signs=True) == [
        "price is positive",
        "qty is positive",
        "debit is negative",
        "kids is not negative",
        "rare is not negative",
    ]


def test_a_placeholder_is_no_number():
    random = np.random.default_rng(0)
    age = np.where(random.random(500) < 0.2, -999, random.integers(1, 9, 500))
    assert found(*table({"age": age}), signs=True) == ["age is positive"]


def test_no_rule_holds_only_because_the_table_covers_a_short_time():
    random = np.random.default_rng(0)
    day = START + DAY * random.integers(-100, 150, 900)
    (year, month), born = parts(day), random.integers(1960, 2000, 900)
    columns = {"day": days(day), "tariff": np.where(month == 4, 12.5, 11), "era": category(year - 2023)}
    columns |= {
        "m": month,
        "born": born,
        "age": 2024 - born,
        "note": np.where(month == 5, np.nan, born % 7 + day % 11),
    }
    assert [text for text in found(*table(columns)) if "note follows" not in text] == [
        "m is the month of day"
    ]


def test_a_year_that_has_not_changed_yet_is_known_by_its_name():
    day = START + DAY * np.arange(200)
    columns = {"day": days(day), "order_year": np.full(200, 2024), "seats": np.full(200, 2024)}
    assert found(*table(columns)) == ["order_year is the year of day"]


def test_the_parts_of_a_date_are_those_of_its_local_time():
    time = START + np.random.default_rng(0).integers(90 * DAY, size=500)
    columns = {"time": times(time, utc_offset=-18000), "hour": (time // 3600 - 5) % 24}
    assert found(*table(columns)) == ["hour is the hour of time"]


def test_times_of_day_that_pass_midnight_are_in_no_order():
    random = np.random.default_rng(0)
    start, length = random.integers(DAY, size=2000), random.integers(60, 1200, 2000)

    def rules(start):
        clocks = {"start": start, "end": (start + length) % DAY}
        return found(*table({name: times(own, date_format="%H:%M:%S") for name, own in clocks.items()}))

    assert rules(start) == []
    assert rules(start // 2) == ["end is not before start"]


def test_a_withheld_column_is_in_no_rule():
    schema, values = shop()
    texts = found(schema.model_copy(update={"withheld": {"city": "an identifier"}}), values)
    assert texts and not any("city" in text for text in texts)


def test_a_sum_is_found_in_a_wide_table_and_the_rules_are_bounded():
    random = np.random.default_rng(0)
    columns = {f"c{at}": money(random, 300) for at in range(300)}
    assert found(*table(columns | {"x": columns["c7"] + columns["c150"]})) == ["x = c7 + c150"]
    keys = random.integers(6, size=300)
    assert len(found(*table({f"c{at}": category(keys) for at in range(130)}))) == MAX_RULES


@settings(max_examples=40)
@given(SEEDS, st.integers(1, 80), st.integers(1, 6))
def test_constant_blank_and_extreme_columns_raise_nothing(seed, count, width):
    random = np.random.default_rng(seed)
    pools = [[np.nan], [0.0], [0, 1, np.nan], [-1e30, 0, 1e30, 1e-30], range(40), [-1, 0, 1, 2]]
    forms = [
        lambda own: own,
        days,
        lambda own: ({"kind": "category", "values": list("abc")}, own.clip(-1, 2) // 1),
    ]
    columns = [random.choice(pools[random.integers(6)], count).astype(float) for _ in range(width)]
    schema, values = table({f"c{at}": forms[random.integers(3)](own) for at, own in enumerate(2 * columns)})
    assert find_rules(schema, values) == find_rules(schema, values.copy())


def test_a_column_with_two_placeholders_keeps_its_ordering_and_has_a_rule_for_each():
    random = np.random.default_rng(0)
    start, state = START + DAY * random.integers(400, size=900), random.choice(3, 900, p=[0.7, 0.2, 0.1])
    end = np.choose(state, [start + DAY * random.integers(20, size=900), OPEN_END, -25567 * DAY])
    assert set(found(*table({"start": days(start), "state": category(state), "end": days(end)}))) == {
        "end is not before start",
        "end is 9999-12-31 exactly when state is b",
        "end is 1900-01-01 exactly when state is c",
    }


def test_a_premium_price_has_its_entry_and_a_scattered_placeholder_has_none():
    random, prices = np.random.default_rng(0), np.array([4.5, 5.25, 6, 8.4, 10, 12.5, 99])
    product = random.integers(7, size=900)

    def entries(columns):
        (rule,) = (rule for rule in find_rules(*table(columns)) if rule.kind == "lookup")
        return dict(zip(rule.keys, rule.values, strict=True))

    assert entries({"product": category(product), "price": prices[product]}) == dict(enumerate(prices))
    assert entries({"price": prices[product], "aisle": category(product % 3)})[99] == 0
    unknown = np.where(random.random(900) < 0.1, -999, prices[product % 6])
    assert entries({"product": category(product % 6), "price": unknown}) == dict(enumerate(prices[:6]))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_counter_that_heads_for_zero_has_no_sign(sign):
    day = np.random.default_rng(0).integers(90, size=600)
    columns = {"day": days(START + DAY * day), "left": sign * (200 - day), "used": sign * (200 + day)}
    assert [rule.column for rule in find_rules(*table(columns)) if rule.kind == "sign"] == [2]


@pytest.mark.parametrize("seed", range(3))
def test_a_total_is_not_listed_as_a_rounded_quotient_when_its_parts_share_a_factor(seed):
    random = np.random.default_rng(seed)
    nights, adults = random.geometric(0.35, 1000), random.integers(1, 4, 1000)
    rate, tax = random.integers(60, 300, 1000), 2.5 * nights * adults
    columns = {"nights": nights, "adults": adults, "rate": rate, "tax": tax, "total": rate * nights + tax}
    schema, values = table(columns)
    values[random.random(values.shape) < 0.01] = np.nan
    formulas = sorted(text for text in found(schema, values) if "=" in text)
    assert formulas == ["tax = 2.5 * nights * adults", "total = nights * rate + tax"]


def test_a_blank_is_explained_one_way_though_many_other_rows_have_it_too():
    random = np.random.default_rng(0)
    status = random.choice(3, 1500, p=[0.86, 0.07, 0.07])
    rating = np.where((status == 0) & (random.random(1500) < 0.4), random.integers(1, 6, 1500), np.nan)
    rating[np.flatnonzero(status)[:2]] = 3
    texts = found(*table({"status": category(status), "rating": rating}))
    assert texts in ([f"rating is blank whenever status is {own}"] for own in ("b or c", "c or b"))
    rating[np.flatnonzero(status)[:15]] = 3  # it is only rarer there
    assert found(*table({"status": category(status), "rating": rating})) == []


def test_the_greater_of_two_columns_is_at_least_each_among_orderings_that_narrowly_fail():
    random = np.random.default_rng(0)
    sides, weight = random.integers(10, 80, (3, 2000)), money(random, 2000, 1.5)
    volume = (sides.prod(axis=0) / 5000).round(2)
    billed = np.maximum(weight, volume)
    billed[np.argsort(volume)[-400::100]] = 9
    columns = dict(zip("lwh", sides, strict=True)) | {"weight": weight, "volume": volume, "billed": billed}
    assert "billed is at least volume" in found(*table(columns))


@pytest.mark.parametrize("text", ["x = a + b - lost", "x = a + b * lost"])
def test_a_column_of_0_and_1_is_a_term_or_a_factor(text):
    random = np.random.default_rng(0)
    a, b, lost = random.integers(300, size=1000), random.integers(90, size=1000), random.random(1000) < 0.1
    flag = {"kind": "boolean", "values": [0, 1]}, lost
    schema, values = table({"a": a, "b": b, "lost": flag, "x": a + b * lost if "*" in text else a + b - lost})
    values[:10, -1] = values[-10:, -1]
    assert [own for own in found(schema, values) if "=" in own] == [text]
    assert describe(choose_rules(schema, values, [text], ["all"])[0], schema) == text
    assert found(schema, random.permuted(values, axis=0)) == []
