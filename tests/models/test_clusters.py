"""The description of a version's clusters: its figures, its names, and what it keeps private."""

import json

import numpy as np
import pandas as pd
import pytest

from latentry.models import Store
from latentry.models.clusters import CLUSTERS, describe_clusters, summarise_clusters
from latentry.models.copying import copy_version
from latentry.models.held_out import held_out_rows
from latentry.training import train
from latentry.training.export.quantize import quantize
from support import samples


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "own")


def described(store, model):
    return describe_clusters(store, store.manifest(model))["clusters"]


def by_column(cluster):
    return {trait["column"]: trait for trait in cluster["traits"]}


def shoppers():
    """Three groups of 300, 200 and 100 rows, in a file's own formats."""
    random, group = np.random.default_rng(0), np.repeat([0, 1, 2], [300, 200, 100])
    return pd.DataFrame(
        {
            "Basket": [f"${price:,.2f}" for price in random.normal(np.array([20, 1500, 3000])[group])],
            "Tier": np.array(["Plain", "Plain", "Gold"])[group],
            "noise": random.normal(size=600),
            "churn": np.where(np.arange(600) % 100 < np.array([44, 15, 7])[group], "Yes", "No"),
            "profit": 10.5 * group + np.tile([-1, 1], 300),
        }
    )


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("shop"))
    table = shoppers().drop(columns="noise")
    train(table, "shop", store=store, method="kmeans", clusters=3, label=["churn", "profit"])
    return store


def test_shares_and_label_rates_are_those_of_all_the_training_rows(shop):
    clusters = described(shop, "shop")
    assert [list(cluster) for cluster in clusters] == [["cluster", "share", "name", "traits", "labels"]] * 3
    assert [cluster["share"] for cluster in clusters] == pytest.approx([1 / 2, 1 / 3, 1 / 6])
    assert [cluster["labels"] for cluster in clusters] == [
        {"churn": {"No": 0.56, "Yes": 0.44}, "profit": 0},
        {"churn": {"No": 0.85, "Yes": 0.15}, "profit": 10.5},
        {"churn": {"No": 0.93, "Yes": 0.07}, "profit": 21},
    ]


def test_names_and_traits_are_in_the_users_units_and_spellings(shop):
    cheap, middling, gold = described(shop, "shop")
    names = [cluster["name"] for cluster in (cheap, middling, gold)]
    assert names == ["low Basket (~$20)", "medium Basket (~$1,500)", "Tier = Gold"]
    assert by_column(gold)["Tier"] == {
        "column": "Tier",
        "relation": "is",
        "value": "Gold",
        "inside": 1,
        "outside": 0,
        "effect": 1,
        "text": "“Tier” is “Gold”: in 100%, against 0% elsewhere",
    }
    assert (by_column(gold)["Basket"]["relation"], by_column(gold)["Basket"]["inside"]) == ("higher", 3000)


def summary_of(store, table, clusters, labels=None, holders=None, **settings):
    """The description of a table that is cut into the given `clusters`."""
    train(table, "m", store=store, method="pca", latent=1, clusters=int(max(clusters)) + 1, **settings)
    manifest = store.manifest("m")
    rows = manifest.data_schema.encode(table).values
    return summarise_clusters(manifest, rows, np.array(clusters), labels or {}, holders)


def test_a_name_skips_columns_that_repeat_each_other(store):
    sex, deck = np.repeat(["f", "m"], 100), np.tile(["upper", "lower"], 100)
    table = pd.DataFrame({"sex": sex, "title": np.where(sex == "f", "Ms", "Mr"), "deck": deck})
    summary = summary_of(store, table, 2 * (sex == "m") + (deck == "lower"))
    assert [cluster.name for cluster in summary.clusters] == [
        f"sex = {sex}, deck = {deck}" for sex in "fm" for deck in ("upper", "lower")
    ]


def test_clusters_that_nothing_sets_apart_still_have_distinct_names(store):
    summary = summary_of(store, shoppers(), np.arange(600) // 2 % 2, ignore=["churn"])
    assert [cluster.name for cluster in summary.clusters] == [
        f"no clear trait (cluster {at})" for at in (0, 1)
    ]


def test_a_tiny_cluster_shows_its_share_alone_and_cannot_be_had_by_subtraction(store):
    table = pd.DataFrame(
        {"pay": [10.0] * 50 + [20.0] * 50 + [987.0] * 4, "job": [*"a" * 50, *"b" * 50, *"aaab"]}
    )
    labels = {"ill": np.array([*["no"] * 90, *["yes"] * 14], object)}
    first, second, tiny = summary_of(store, table, [0] * 50 + [1] * 50 + [2] * 4, labels).clusters
    assert (tiny.share, tiny.name, tiny.traits, tiny.labels) == (4 / 104, "too few rows to describe", [], {})
    assert {trait.outside for trait in first.traits} == {0, 20} and second.labels["ill"]["yes"] == 0.2


def test_no_value_of_fewer_than_five_rows_is_given(store):
    random = np.random.default_rng(0)
    pay = [*random.normal(100, 5, 200).round(), 50_021, 51_377, 52_913, 58_111, 59_999, 70_003, 71_717]
    table = pd.DataFrame({"pay": pay, "job": ["clerk"] * 203 + ["astronaut"] * 4})
    labels = {"ill": np.array([*["no"] * 203, *["leprosy"] * 4], object)}
    summary = summary_of(store, table, [0] * 200 + [1] * 7, labels, kind={"job": "category"})
    (typical,) = (trait.inside for trait in summary.clusters[1].traits if trait.column == "pay")
    assert 52_913 < typical < 59_999 and typical not in pay
    assert "astronaut" not in summary.model_dump_json() and "leprosy" not in summary.model_dump_json()


def test_one_holders_many_rows_are_not_described(store):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "email": [f"person{min(at // 3, 60)}@example.com" for at in range(210)],
            "pay": [*random.normal(100, 5, 180), *[9876.0] * 30],
            "age": [*random.normal(30, 1, 180), *[61.0] * 30],
        }
    )
    train(table, "m", store=store, method="kmeans", clusters=2)
    clusters = described(store, "m")
    assert clusters[1]["name"] == "too few rows to describe" and "9876" not in json.dumps(clusters)


def test_a_withheld_column_is_never_a_trait(shop):
    manifest = shop.manifest("shop")
    rows = manifest.data_schema.encode(shoppers()).values
    schema = type(manifest.data_schema)(**manifest.data_schema.model_dump() | {"withheld": {"Tier": "an id"}})
    hiding = manifest.model_copy(update={"data_schema": schema})
    summary = summarise_clusters(hiding, rows, np.repeat([0, 1, 2], [300, 200, 100]), {})
    assert {trait.column for cluster in summary.clusters for trait in cluster.traits} == {"Basket"}


def test_a_text_column_is_never_a_trait(store):
    group = np.repeat([0, 1], [120, 80])
    notes = [f"{'urgent refund' if own else 'routine order'} number {at}" for at, own in enumerate(group)]
    table = pd.DataFrame({"note": notes, "total": np.random.default_rng(0).normal(50 * group)})
    train(table, "m", store=store, kind={"note": "text"}, epochs=10)
    clusters = described(store, "m")
    assert [cluster["share"] for cluster in clusters] == [0.6, 0.4]
    assert [list(by_column(cluster)) for cluster in clusters] == [["total"]] * 2


def test_a_version_that_stores_no_summary_is_described_by_its_held_out_rows(shop, store):
    manifest = shop.manifest("shop")
    files = {name: content for name, content in shop.files(manifest).items() if name != CLUSTERS}
    clusters, held_out = (
        describe_clusters(store, store.publish(manifest, files))["clusters"],
        held_out_rows(shop, manifest),
    )
    assert clusters[2]["name"] == "Tier = Gold" and clusters[2]["labels"].keys() == {"churn", "profit"}
    assert clusters[2]["share"] == np.mean(held_out[:, 0] > 2000) != 1 / 6


def test_copies_int8_versions_and_students_have_the_originals_clusters(store_copy, store):
    original = described(store_copy, "digits")
    copy_version(store_copy, "digits", store)
    assert described(store, "digits") == original
    assert described(store_copy, quantize(store_copy, "digits", 1).reference) == original
    train(samples.customers(), "student", store=store_copy, method="distill", source="customers", epochs=60)
    names = [
        [cluster["name"] for cluster in described(store_copy, name)] for name in ("student", "customers")
    ]
    assert names[0] == names[1]


def test_images_are_described_by_their_brightness_and_named_by_their_class(store, tmp_path):
    images, labels = (
        np.random.default_rng(0).integers(20, size=(90, 9, 9), dtype=np.uint8),
        np.arange(90) // 60,
    )
    images[labels == 0, :3] += 200
    images[labels == 1, 6:] += 200
    np.savez(tmp_path / "bars.npz", images=images, labels=labels)
    train(tmp_path / "bars.npz", "m", store=store, method="kmeans", clusters=2)
    top, bottom = described(store, "m")
    assert (top["name"], bottom["labels"]) == ("mostly 0", {"labels": {"0": 0, "1": 1}})
    assert by_column(top)["top brightness"]["inside"] == pytest.approx(210, abs=2)
    assert by_column(bottom)["bottom brightness"]["relation"] == "higher"


def test_users_are_described_by_what_they_rate(store):
    lines = [
        (user, 10 * (user < 40) + item, 1 + (user + item) % 5) for user in range(100) for item in range(10)
    ]
    ratings = pd.DataFrame(lines, columns=["user", "film", "rating"])
    train(ratings, "m", store=store, method="rbm-cf", clusters=2, epochs=5)
    manifest = store.manifest("m")
    rows = np.where(
        np.isin(manifest.data_schema.items, list(map(str, range(10)))) == (np.arange(100) < 60)[:, None],
        3,
        np.nan,
    )
    first, second = summarise_clusters(manifest, rows, np.arange(100) // 60, {}).clusters
    assert first.name in {f"film {at} = {'rated' if at < 10 else 'not rated'}" for at in range(20)}
    assert first.name != second.name and len(described(store, "m")) == 2


def test_a_traits_share_is_of_all_the_clusters_rows_blank_or_not(shop):
    rows = np.column_stack([np.zeros(200), np.repeat([0, np.nan, 1, np.nan], [60, 40, 10, 90])])
    first = summarise_clusters(shop.manifest("shop"), rows, np.repeat([0, 1], 100), {}).clusters[0]
    assert [(trait.relation, trait.inside, trait.outside) for trait in first.traits] == [("is", 0.6, 0)]


def test_a_labels_mean_never_gives_away_the_one_row_that_differs(shop):
    profit = np.zeros(40)
    profit[[0, 20, 21]] = 1234.5, 10.5, 29.5
    summary = summarise_clusters(
        shop.manifest("shop"), np.zeros((40, 2)), np.repeat([0, 1], 20), {"profit": profit}
    )
    assert [cluster.labels for cluster in summary.clusters] == [{}, {"profit": 2}, {}]
