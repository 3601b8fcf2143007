"""Rules as text: what is printed, and what `--rule` and `--no-rule` take."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.api.errors import InvalidOption
from latentry.models import Store
from latentry.training import train
from latentry.training.structure.find import choose_rules, find_rules
from latentry.training.structure.text import describe
from support import samples
from support.rule_tables import DAY, START, category, days, money, shop, table, times

SHOP = shop()
WORDS = [
    "year",
    "days",
    "of",
    "the",
    "is",
    "to",
    "a",
    "x",
    "blank",
    "before",
    "when",
    "(kg)",
    "1",
    "-",
    "*",
    "/",
]
WORDS += ["+", "=", ">", "->", '"', "'", ",", "rounded", "remainder", "price", "größe", "follows from", "%"]
NAMES = st.lists(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join),
    min_size=14,
    max_size=14,
    unique=True,
)


def chosen(added=(), dropped=(), rows=SHOP):
    return [describe(rule, rows[0]) for rule in choose_rules(*rows, added, dropped)]


def test_rules_are_printed_in_plain_words():
    assert [re.sub(r"to [\d.]+$", "to N", text) for text in chosen()[:8]] == [
        "year is the year of ordered",
        "net = qty * price * (1 - discount / 100)",
        "total = net + tip + a remainder from 0 to N",
        "weekday follows from the weekday of ordered",
        "country follows from city",
        "shipped is not before ordered",
        "courier is blank exactly when shipping is standard",
        "year is positive",
    ]


@settings(max_examples=25)
@given(NAMES)
def test_each_printed_rule_is_read_back_whatever_the_columns_are_named(names):
    rows = shop(300, names=names)
    texts = chosen(rows=rows)
    assert len(texts) > 10
    assert chosen(texts, ["all"], rows) == texts
    assert chosen([], texts, rows) == []


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("shipped >= ordered", "shipped is not before ordered"),
        ("ordered<=shipped", "shipped is not before ordered"),
        ("Ordered before 'shipped'", "shipped is after ordered"),
        ("total = tip + net", "total = tip + net + a remainder"),
        ("tip + net = total", "total = tip + net + a remainder"),
        ("net == price*qty*(1-0.01*discount)", "net = price * qty * (1 - discount / 100)"),
        ("price > 0", "price is positive"),
        ("0 <= price", "price is not negative"),
        ("city -> country", "country follows from city"),
        ("year = year(ordered)", "year is the year of ordered"),
        ("weekday is the weekday of ordered", "weekday follows from the weekday of ordered"),
        ("courier is missing when shipping = standard", "courier is blank whenever shipping is standard"),
    ],
)
def test_what_a_user_types_adds_the_rule_or_drops_it(typed, printed):
    everything = chosen()
    added = chosen([typed])
    assert added[0].startswith(printed)
    assert len(added) == len(everything)  # it replaces the one that is found
    kept = chosen([], [typed])
    assert len(kept) == len(everything) - 1 and set(kept) < set(everything)


def test_names_with_spaces_and_operators_need_no_quotes():
    random = np.random.default_rng(0)
    a, b = money(random, 200), money(random, 200)
    rows = table({"net": a, "net - tax (%)": b, "price/unit": a + b})
    assert chosen(["price/unit = net - tax (%) + net"], ["all"], rows) == [
        '"price/unit" = "net - tax (%)" + net'
    ]


def test_the_unit_of_a_difference_between_dates_comes_from_the_data():
    random = np.random.default_rng(0)
    start, count = START + DAY * random.integers(300, size=200), random.integers(1, 20, 200)
    rows = table(
        {"a": days(start), "b": days(start + DAY * count), "c": times(start + 60 * count), "n": count}
    )
    for typed, printed in [
        ("n = b - a", "n = the days from a to b"),
        ("n = (c - a) / 60", "n = the minutes from a to c"),
        ("b = a + n", "b = a + n days"),
    ]:
        assert chosen([typed], ["all"], rows) == chosen([printed], ["all"], rows) == [printed]


def test_a_stated_rule_needs_no_evidence_and_a_look_up_gets_its_table():
    schema, values = shop(20)
    assert find_rules(schema, values) == []
    lookup, formula = choose_rules(
        schema, values, ["city -> country", "net = qty*price*(1 - discount/100)"], []
    )
    assert lookup.keys and lookup.values == tuple(key // 3 for key in lookup.keys)
    assert formula.is_exact and formula.remainder[0] == 0


def test_values_with_commas_or_the_word_blank_are_quoted():
    text = 'discount is 0 whenever shipping is "air, or sea" or "blank"'
    schema, values = SHOP[0], SHOP[1].copy()
    values[values[:, 12] > 0, 6] = 0
    assert chosen([text], ["all"], (schema, values)) == [text]


@pytest.mark.parametrize(
    ("added", "dropped", "message"),
    [
        ("shiped >= ordered", None, "no column 'shiped'; did you mean 'shipped'"),
        ("total = net + tipp", None, "no column 'tipp'; did you mean 'tip'"),
        (None, "be sensible", "--no-rule 'be sensible' cannot be read: write it like 'end >= start'"),
        ("courier is blank when shipping is standart", None, "did you mean 'standard'"),
        ("ordered > shipped", None, "is broken by 100% of the rows"),
        ("tip = qty * price", None, "is broken by most rows"),
        ("qty -> city", None, "is broken by [78]"),
        ("tip <= net < total", None, "give two rules"),
        ("0 < tip < total", None, "give two rules"),
        ("tip is 0 when qty is not 1", None, "'is not' takes values of a category"),
        ("courier is blank when shipping is not standart", None, "did you mean 'standard'"),
        ("price > 5", None, "only with 0 or with another column"),
        ("price <= ordered", None, "compares a number with a datetime"),
        ("total = net + city", None, "of the kind category"),
        ("total = net * (1 + tip", None, "brackets"),
        ("total = net + net", None, "only once"),
        ("total = net / 0", None, "divides by 0"),
        ("year is the hour of ordered", None, "needs the hour"),
        (None, "total = net", "matches no rule that was found; the nearest are 'total = net \\+ tip"),
    ],
)
def test_a_faulty_rule_is_refused_with_its_cause(added, dropped, message):
    with pytest.raises(InvalidOption, match=message):
        chosen([added] if added else [], [dropped] if dropped else [])


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([*WORDS, "net", "ordered", "city", "0", "1e999", "(", ")", "exactly when"]),
        max_size=7,
    )
)
def test_any_text_is_a_rule_or_an_invalid_option(words):
    try:
        chosen([" ".join(words)], ["all"])
    except InvalidOption as error:
        assert str(error).startswith("--rule ")


def test_a_retrain_inherits_both_lists_and_can_undo_them(tmp_path):
    store, rows = Store(tmp_path), samples.customers(200).select_dtypes("number").iloc[:, :1].dropna()
    rows = rows.set_axis(["a"], axis=1).abs().round(2).assign(b=np.arange(len(rows)) % 17 + 1.0)

    def rules(rows, **settings):
        train(rows, "m", method="pca", store=store, promote="always", **settings)
        return [rule.text for rule in store.manifest("m").rules]

    first = rules(rows.assign(c=rows.a + rows.b), rule="b >= 0", no_rule="c = a + b")
    assert first[0] == "b is not negative" and not any("=" in text for text in first)
    # The dropped rule is not found in these rows, and the added one is undone.
    unrelated = rows.assign(c=np.arange(len(rows)) % 7 + 0.5)
    assert rules(unrelated)[0] == "b is not negative"
    assert not any(text.startswith("b ") for text in rules(unrelated, no_rule="b>=0"))
    assert store.manifest("m").recipe.rule == []


def test_images_take_no_rules(tmp_path, digits):
    with pytest.raises(InvalidOption, match="for tables, and not for images"):
        train(digits[:50], "m", store=tmp_path, no_rule="all")


@pytest.mark.parametrize("added", [[], ["pay follows from key"]])
@pytest.mark.parametrize("is_category", [False, True])
def test_a_look_up_keeps_a_rare_value_only_under_a_key_that_samples_never_have(added, is_category):
    key = np.repeat(np.arange(22), [40] * 20 + [3, 40])
    pay = money(np.random.default_rng(0), 22)[key]
    pay[-38:] = np.nan  # a common key with a rare value
    rows = table({"key": category(key) if is_category else key, "pay": pay})
    (rule,) = (rule for rule in choose_rules(*rows, added, ()) if rule.kind == "lookup")
    assert sorted(rule.keys) == list(range(20 + is_category))


def test_no_rule_gives_out_one_holders_value():
    random, person = np.random.default_rng(0), np.repeat(np.arange(10), 60)
    bonus = np.where(person == 0, 77.5, money(random, 600))
    for text, columns in {
        "pay follows from height": {
            "height": 150 + random.permutation(10)[person],
            "pay": money(random, 10)[person],
        },
        "bonus is 77.5 exactly when team is a": {"team": category(person.clip(max=2)), "bonus": bonus},
    }.items():
        rows, holders = table(columns), person[:, None].astype(float)
        assert text in chosen(rows=rows)
        assert {rule.kind for rule in choose_rules(*rows, (), (), holders)} <= {"sign"}
        with pytest.raises(InvalidOption, match="only one holder"):
            choose_rules(*rows, [text], (), holders)


@pytest.mark.parametrize(
    ("condition", "listed"),
    [("is not card", "cash or not paid"), ("!= card or cash", "not paid"), ("is not paid", "not paid")],
)
def test_a_condition_may_name_the_values_that_it_leaves_out(condition, listed):
    kind = np.arange(90) % 3
    fee = np.where(kind, np.nan, np.arange(90))
    rows = table({"type": category(kind, ["card", "cash", "not paid"]), "fee": fee})
    assert chosen([f"fee is blank when type {condition}"], ["all"], rows) == [
        f"fee is blank whenever type is {listed}"
    ]
