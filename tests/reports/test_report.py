"""What a report says, on data whose answers are known."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from latentry.cli.main import run
from latentry.models.manifest import HELD_OUT
from latentry.training import train
from support import samples
from support.reports import check_report, checked_report


@pytest.fixture(scope="module")
def customers(shared_store):
    """The table model's report."""
    return checked_report(shared_store, "customers")


@pytest.fixture(scope="module")
def digits(shared_store):
    """The image model's report."""
    return checked_report(shared_store, "digits")


def test_it_says_what_was_read_and_left_out(customers):
    read = {
        row["Column"].text: row["Read as"].text for row in customers.sections["data"].block("Read").table()
    }
    assert list(read) == samples.CUSTOMER_COLUMNS
    assert (read["age"], read["active"], read["joined"]) == ("integer", "boolean", "date or time")
    assert [row["Column"].text for row in customers.sections["data"].block("Left out").table()] == [
        "id",
        "region",
    ]


def test_the_held_out_loss_stands_beside_its_baseline_and_the_curve(customers, shared_store):
    metrics, training = shared_store.manifest("customers").metrics, customers.sections["training"]
    loss = training.block("Held-out figures").table()[0]
    assert float(loss["Model"].text) == pytest.approx(metrics["loss"], rel=0.01)
    assert float(loss["Baseline"].text.split()[0]) == pytest.approx(metrics["baseline_loss"], rel=0.01)
    assert len(training.block("Training loss").pictures()) == 1
    assert "rebuilds rows better than the average row" in customers.good


def test_held_out_rows_that_score_high_are_blamed_on_the_model_and_not_on_the_data(store_copy):
    manifest = store_copy.manifest("readings")
    files = {file: store_copy.read(manifest, file) for file in manifest.checksums}
    store_copy.publish(
        manifest.model_copy(update={"name": "jumpy"}),
        files | {HELD_OUT: samples.npy(samples.readings() + 80)},
    )
    doubts = checked_report(store_copy, "jumpy@1").doubts
    assert "flags too many ordinary rows" in doubts and "unlike the training data" not in doubts


def test_the_map_is_coloured_by_cluster_and_by_the_stored_labels(customers):
    by_cluster, by_label = customers.sections["map"].all("figure")
    assert by_cluster.texts("h4") == ["Clusters"] and by_label.texts("h4") == ["region"]
    assert by_label.texts("bdi")[1:] == ["north", "south", "west"]


def test_clusters_are_told_apart_in_the_users_words_and_units(store):
    random = np.random.default_rng(0)
    dear = random.random(600) < 0.25
    table = {
        "noise": random.normal(size=600),
        "price": [f"${price:.2f}" for price in np.where(dear, 900, 20) + random.normal(size=600)],
        "tier": np.where(dear, "gold", "plain"),
        "clock": 1.7e9 + 500 * dear + random.normal(size=600),
    }
    train(table := pd.DataFrame(table), "m", store=store, method="kmeans", clusters=2)
    page = checked_report(store, "m", table)
    (card,) = (card for card in page.sections["clusters"].all("article") if f"{dear.sum()} rows" in card.text)
    assert sorted(card.texts("li")) == [
        "“clock” is higher typically 1700000500, against 1700000000 elsewhere",
        "“price” is higher typically $900, against $20 elsewhere",
        "“tier” is “gold” in 100%, against 0% elsewhere",
    ]
    assert card.texts("p", "name") == ["tier = gold"]
    assert {row["tier"].text for row in page.sections["clusters"].block("Typical rows").table()} == {
        "gold",
        "plain",
    }
    assert "stand well apart" in page.good
    assert "rows that it was trained on" in page.doubts


def test_a_label_whose_rate_differs_by_cluster_is_a_finding(store):
    group = np.repeat([0, 1, 2], [600, 400, 200])
    table = pd.DataFrame(
        np.random.default_rng(0).normal(20 * group[:, None], size=(1200, 2)), columns=["a", "b"]
    )
    churn = np.where(np.arange(1200) % 100 < np.array([15, 44, 7])[group], "yes", "no")
    table = table.assign(churn=churn, spend=group + 0.5)
    train(table, "m", store=store, method="kmeans", clusters=3, label=["churn", "spend"])
    for page in (checked_report(store, "m"), checked_report(store, "m", table)):
        assert "it is “yes” for 44% in cluster 1, 15% in cluster 0 and 7% in cluster 2" in page.found
        assert "The mean of “spend” differs by cluster: 2.5 in cluster 2, 1.5 in" in page.found
        assert "Cluster 2 (17%): high a (~40)" in page.found and "do not follow" not in page.found


def test_the_most_anomalous_rows_are_numbered_and_their_faulty_cells_marked(shared_store):
    rows = samples.customers(300, seed=1)
    rows.loc[17, "age"], rows.loc[230, "plan"] = 400, "platinum"
    table = (
        checked_report(shared_store, "customers", rows).sections["anomalies"].block("The oddest rows").table()
    )
    marked = {
        row["Row"].text: [(name, cell.text) for name, cell in row.items() if cell.all("mark")]
        for row in table[:2]
    }
    assert marked == {"17": [("age", "400")], "230": [("plan", "platinum")]}


def test_a_row_that_is_far_out_but_rebuilt_well_is_blamed_on_its_furthest_cell(shared_store):
    rows, model = samples.readings(60), shared_store.load("readings")
    middle, near = model.generate(codes=[[0, 0], [0, model.encode(rows)[:, 1].std()]], form="array").outputs
    rows[7] = middle + 8 * (near - middle)
    highest = (
        checked_report(shared_store, "readings", rows)
        .sections["anomalies"]
        .block("The oddest rows")
        .table()[0]
    )
    furthest = np.abs((rows[7] - rows.mean(0)) / rows.std(0)).argmax()
    assert highest["Row"].text == "7" and highest["At fault"].text.endswith("is typical")
    assert highest[model.schema.names[furthest]].all("mark")


def test_rows_unlike_the_training_data_are_a_doubt(shared_store):
    assert (
        "unlike the training data" in checked_report(shared_store, "readings", samples.readings() + 80).doubts
    )


def test_it_is_honest_about_a_model_that_found_nothing(store):
    noise = np.random.default_rng(0).normal(size=(1500, 10))
    table = pd.DataFrame(noise, columns=list("abcdefghij")).assign(coin=np.tile(["heads", "tails"], 750))
    train(table, "m", store=store, method="kmeans", clusters=2, label="coin")
    page = checked_report(store, "m")
    for words in (
        "only a little better",
        "slices of one cloud",
        "no better than a plain guess",
        "say nothing of",
    ):
        assert words in page.doubts
    assert "do not follow the label “coin”" in page.found


def test_generated_rows_stand_beside_real_ones(customers, shared_store):
    section = customers.sections["samples"]
    assert section.block("By column").texts("h4") == samples.CUSTOMER_COLUMNS
    assert section.block("By pair").texts("h4")[-1] == "The correlation of every pair"
    distances = [
        float(list(row.values())[1].text) for row in section.block("Distance to the training rows").table()
    ]
    copies = shared_store.manifest("customers").metrics["copies"]
    assert distances == pytest.approx([copies["distance"], copies["held_out_distance"]], rel=0.01)


def test_samples_that_miss_a_column_or_a_correlation_are_a_doubt(shared_store):
    good = checked_report(shared_store, "readings", samples.readings(seed=1)).good
    assert "keep how the columns go together" in good and "can hardly tell" in good
    other = samples.readings()
    other[:, 0] = 100 - other[:, 0]  # the same values, against the other columns
    other[:, 4] += 60
    doubts = checked_report(shared_store, "readings", other).doubts
    assert f"unlike real ones in “{shared_store.manifest('readings').data_schema.names[4]}”." in doubts
    assert "do not keep how the columns go together" in doubts


def test_a_decoder_shows_its_images(digits, shared_store):
    decoder = digits.sections["decoder"]
    shown = np.array([np.asarray(image) for image in decoder.block("Input beside output").pictures()])
    inputs, outputs = np.split(shown, 2)
    assert all((samples.digits() == image).all((1, 2)).any() for image in inputs)
    np.testing.assert_allclose(outputs, shared_store.load("digits").reconstruct(inputs).outputs, atol=0.51)
    for title, count in (
        ("Noisy beside denoised", 20),
        ("A walk between two codes", 20),
        ("What each unit of the code stands for", 8),
    ):
        assert len({image.tobytes() for image in decoder.block(title).pictures()}) == count
    assert len(digits.sections["samples"].pictures()) == 30


def test_generated_images_that_miss_a_cluster_of_the_given_ones_are_a_doubt(store, digits):
    assert "Generated images cover the clusters" in digits.good
    dark = samples.digits(400) // 4
    bright = 255 - dark
    train(np.concatenate([dark, bright[:10]]), "m", store=store, method="pca", latent=4, clusters=2)
    assert (
        "leave out some kinds"
        in checked_report(store, "m", np.concatenate([dark[:100], bright[:100]])).doubts
    )


def test_a_neighbour_is_the_nearest_by_its_code(shared_store):
    images = samples.digits(200)
    first, second = checked_report(shared_store, "digits", images).sections["neighbours"].pictures()[:2]
    model = shared_store.load("digits")
    distances = np.square(model.encode(images) - model.encode(np.asarray(first)[None])).sum(1)
    assert (np.asarray(second) == images[distances.argsort()[1]]).all()


def test_it_says_where_it_sampled(shared_store):
    rows = samples.readings(25_000)
    page = checked_report(shared_store, "readings", rows, seconds=600)
    assert "a random sample of 20,000 of the 25,000 given rows" in page.body.all("header")[0].text
    assert "one of 3,000 rows" in page.sections["map"].text and "Of all 25,000 rows" in page.found
    hurried = checked_report(shared_store, "readings", rows, seconds=1e-9)
    assert (
        "sample of 20 of the 25,000" in hurried.body.text and "Of a random 20 of the 25,000" in hurried.found
    )
    assert "rests on only 20 rows" in hurried.doubts and "rests on" not in page.doubts


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_rows_all_alike_with_a_blank_column_break_nothing(shared_store, count):
    rows = samples.customers(50, seed=2).iloc[[0] * count].assign(spend=np.nan, plan=None)
    page = checked_report(shared_store, "customers", rows)
    assert ("too few rows" if count == 1 else "Every row has the same code") in page.doubts


def test_a_table_of_one_column_gets_every_section(store):
    train(samples.readings()[:, :1], "m", store=store, method="pca")
    check_report(store, "m")


def test_the_command_writes_the_same_page_each_time_and_needs_no_torch(shared_store, digits, tmp_path):
    line = ["report", "digits", "--store", shared_store.objects.location, "--time-limit", "600"]
    code = f"import sys; from latentry.cli.main import run; run({line}); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-P", "-c", code], text=True, cwd=tmp_path).split()
    assert printed[0] == "digits-report.html"
    assert not {"torch", "sklearn", "scipy", "matplotlib.pyplot"} & set(printed)
    assert (tmp_path / printed[0]).read_text(encoding="utf-8") == digits.html


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (["readings", "-o", "rows.csv"], "end it in .html"),
        (["readings", "--label", "kind"], "name a file"),
        (["readings", "--time-limit", "0"], "above 0"),
        (["readings", "absent.csv"], "absent.csv"),
        (["readigns"], "did you mean 'readings'"),
    ],
)
def test_a_slip_is_explained_and_writes_nothing(shared_store, arguments, fix, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["report", *arguments, "--store", shared_store.objects.location]) == 1
    assert fix in capsys.readouterr().err and not list(tmp_path.iterdir())
