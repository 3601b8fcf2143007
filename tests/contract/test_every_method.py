"""One contract for every registered method, on both kinds of data and through every interface."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from latentry.api.errors import UnsupportedOperation
from latentry.api.operations import OPERATIONS
from latentry.cli.main import run
from latentry.models import Store
from latentry.models.catalogue import catalogue
from latentry.training import restore, train
from support import messages, samples
from support.backbones import tiny_backbone
from support.reports import check_report
from support.service import running_service

METHODS = catalogue()["methods"]
CASES = [
    pytest.param((method, kind), id=f"{method}-{kind}", marks=pytest.mark.xdist_group(f"contract-{kind}"))
    for method, entry in METHODS.items()
    for kind in entry["data"]
    if kind in ("table", "image")
]
# A report goes by a model's graphs and metrics. So on images, one method stands for those of its family that
# have the same operations, apart from som, whose map has pictures of its own.
PICTURED = {
    (entry["family"], *entry["data"], *entry["operations"]): name for name, entry in METHODS.items()
}.values()
# The options that add fields, so that every field is compared.
ON_ROWS = {
    "encode": {},
    "reconstruct": {"explain": True},
    "score": {"explain": True},
    "cluster": {"soft": True},
    "denoise": {},
    "predict": {},
}
# What a derived method is made from. For any other that needs a source, it is ae.
SOURCES = {"distill": "pca", "transfer": "ae", "tangent-classifier": "contractive-ae"}
# Sizes are left to their defaults. So is the number of clusters, on tables, since choosing it is slow.
BRIEF, ON_IMAGES = {"epochs": 20, "batch_size": 128}, {"clusters": 8}


def data_of(kind):
    """Training rows of this kind, and 12 fresh ones."""
    if kind == "table":
        return samples.customers().drop(columns="region"), samples.customers(12, seed=1)[
            samples.CUSTOMER_COLUMNS
        ]
    images = samples.digits(512)[:, :7]  # odd and not square
    return images[:500], images[500:]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A store, and a service on it."""
    store = Store(tmp_path_factory.mktemp("contract") / "store")
    with running_service(store.objects.location) as service:
        yield store, service


def labelled(kind, folder):
    """The training data with its labels, and their name."""
    if kind == "table":
        return samples.customers(), "region"
    np.savez(
        file := Path(folder).with_name("digits.npz"),
        images=data_of(kind)[0],
        labels=load_digits().target[:500],
        hint=load_digits().target[:500] // 2,
    )
    return file, "labels"


def trained(store, method, kind):
    """Train `method` on this kind of data unless that is done, and return the model's name."""
    name, entry = f"{method}-{kind}", METHODS[method]
    if not store.versions(name):
        wanted = BRIEF | (ON_IMAGES if kind == "image" else {})
        options = {key: value for key, value in wanted.items() if key in entry["options"]["properties"]}
        data = data_of(kind)[0]
        if entry["needs_source"] or method in SOURCES:
            options["source"] = trained(store, SOURCES.get(method, "ae"), kind)
        if entry["uses_labels"] == "always":
            data, options["label"] = labelled(kind, store.objects.location)
        if method == "pretrained":
            options["source"] = tiny_backbone(Path(store.objects.location).with_name("backbone"))
        if method == "distill":
            options |= {"generated": 2000, "epochs": 10, "clusters": "auto"}
        if method == "gan" or (method, kind) == ("contractive-ae", "table"):  # they converge more slowly
            options["epochs"] = 40
        if method == "lupi":
            options["privileged"] = "hint"
            data = data.assign(hint=data.region.str.upper()) if kind == "table" else data
        train(data, name, method=method, store=store, **options)
    return name


@pytest.fixture(scope="module", params=CASES)
def case(request, shop, tmp_path_factory):
    """One method's model on one kind of data, with fresh rows and the service."""
    (method, kind), (store, service) = request.param, shop
    name, (training, fresh) = trained(store, method, kind), data_of(kind)
    if kind == "table":
        file, rows = tmp_path_factory.mktemp("rows") / "rows.csv", samples.records(fresh)
        fresh.to_csv(file, index=False)
    else:
        file, rows = tmp_path_factory.mktemp("rows") / "rows.npz", fresh
        np.savez(file, images=fresh)
    model = store.load(name)
    served = {key: options for key, options in ON_ROWS.items() if key in model.manifest.operations}
    return SimpleNamespace(**locals())


def over_rest(case, operation, rows, options):
    """The operation's reply over REST."""
    body = (
        options if rows is None else {"inputs": rows if isinstance(rows, list) else rows.tolist(), **options}
    )
    return case.service.http.post(f"/{operation}?model={case.name}", json=body).raise_for_status().json()


def over_grpc(case, operation, rows, options):
    """The operation's reply over gRPC."""
    return messages.fields(
        getattr(case.service.grpc, operation.capitalize())(messages.request(case.name, rows, **options))
    )


def over_cli(case, operation, rows, options):
    """The operation's reply from the command line."""
    output = case.file.with_name("reply.json")
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    data = [] if rows is None else [str(case.file)]
    assert (
        run([operation, case.name, *data, *flags, "-o", str(output), "--store", case.store.objects.location])
        == 0
    )
    return json.loads(output.read_text())


def numbers(case, field, entries):
    """Any interface's field as a matrix. Outputs are encoded and centred, so no offset hides an error."""
    if field == "outputs":
        values = case.model.schema.encode(entries).values
        return values - np.nanmean(case.model.schema.encode(case.training).values, axis=0)
    if field == "reasons":  # the first of each row, as a near tie may reorder the others
        return np.array([reason_numbers(case, reasons[0]) for reasons in entries])
    if field == "changed":
        return np.array([[name in names for name in samples.CUSTOMER_COLUMNS] for names in entries], float)
    if field in ("predictions", "probabilities"):
        return flattened(field, entries, case.model.manifest.targets)
    if isinstance(entries[0], dict):
        entries = pd.DataFrame(entries)[samples.CUSTOMER_COLUMNS]
    return np.asarray(entries, float).reshape(len(entries), -1)


def reason_numbers(case, reason):
    """A reason's column, and its value and expected value in standard deviations."""
    at = case.model.schema.names.index(reason["column"])
    cells = numbers(
        case, "outputs", [case.rows[0] | {reason["column"]: reason[key]} for key in ("value", "expected")]
    )
    return [at, *cells[:, at] / np.nanstd(numbers(case, "outputs", case.training)[:, at])]


def flattened(field, entries, targets):
    """A predictor's JSON entries as an array: class indices or probabilities."""
    (target,) = targets
    cells = [entry[target.column] for entry in entries]
    if field == "predictions":
        return np.array([[target.classes.index(cell)] for cell in cells], float)
    return np.array([list(shares.values()) for shares in cells])


def need(case, operation):
    """Skip the test unless the model has this operation."""
    if operation not in case.model.manifest.operations:
        pytest.skip(f"it does not {operation}")


def assert_same(case, actual, expected, tolerance):
    """Assert that two replies have the same fields, with close values."""
    fields = expected.keys() - {"model", "version", "warnings"}
    assert fields and fields == actual.keys() - {"model", "version", "warnings"}
    for field in fields:
        left, right = (numbers(case, field, reply[field]) for reply in (actual, expected))
        np.testing.assert_allclose(left, right, rtol=tolerance, atol=tolerance, err_msg=field)


def test_it_serves_what_the_catalogue_says(case):
    entry = METHODS[case.method]
    optional = () if entry["uses_labels"] == "always" else ("predict",)
    assert list(case.model.manifest.operations) == [
        name for name in entry["operations"] if name not in optional
    ]


def test_it_has_a_report_with_a_section_for_all_that_it_does(case):
    if case.kind == "image" and case.method not in (*PICTURED, "som"):
        pytest.skip("its report on a table is checked, and so is a like method's on images")
    check_report(case.store, case.name)


def test_an_operation_that_it_lacks_is_refused_with_a_method_that_has_it(case):
    for operation in OPERATIONS.keys() - case.model.manifest.operations:
        with pytest.raises(
            UnsupportedOperation, match="--index" if operation == "similar" else "such as --method"
        ):
            case.model.call(OPERATIONS[operation], case.rows)


def test_it_predicts_better_than_the_commonest_class_does(case):
    need(case, "predict")
    truth = samples.customers(12, seed=1).region if case.kind == "table" else load_digits().target[500:512]
    predictions = [next(iter(row.values())) for row in case.model.predict(case.rows).predictions]
    assert np.mean(np.array(predictions) == truth) >= 0.58


@pytest.mark.parametrize("interface", [over_rest, over_grpc, over_cli])
def test_every_interface_gives_the_local_models_numbers(case, interface):
    for operation, options in case.served.items():
        expected = case.model.call(OPERATIONS[operation], case.rows, **options)
        assert_same(case, interface(case, operation, case.rows, options), expected, 1e-5)


def test_onnx_gives_torchs_numbers(case):
    network, values = restore(case.store, case.name), case.model.schema.encode(case.rows).values
    for operation in case.served.keys() & case.model.manifest.graphs.keys():
        expected = network.run(operation, {"inputs": values})
        actual = case.model.engine.infer(operation, list(expected), values)
        for field, right in expected.items():
            spread = np.ptp(right, axis=0) if right.dtype == np.float64 else np.ptp(right)
            assert np.all(np.abs(actual[field] - right) <= 1e-3 * spread + 1e-4), (operation, field)


def test_a_rows_result_does_not_depend_on_its_batch(case):
    if case.kind == "table":
        company = [*case.rows, samples.CUSTOMER | {"spend": 1e30}, dict.fromkeys(samples.CUSTOMER)]
    else:
        company = np.concatenate([case.rows, np.full_like(case.rows[:1], 255), np.zeros_like(case.rows[:1])])
    for operation, options in case.served.items():
        together = case.model.call(OPERATIONS[operation], company, **options)
        for at in (0, 5, 11):
            alone = case.model.call(OPERATIONS[operation], case.rows[at : at + 1], **options)
            share = {
                field: together[field][at : at + 1]
                for field in alone.keys() - {"model", "version", "warnings"}
            }
            assert_same(case, share, alone, 1e-3)


@pytest.mark.parametrize("interface", [over_rest, over_grpc, over_cli])
def test_a_seed_repeats_a_sample(case, interface):
    need(case, "generate")
    expected = case.model.generate(20, seed=7)
    assert_same(case, interface(case, "generate", None, {"count": 20, "seed": 7}), expected, 1e-5)
    other = case.model.generate(20, seed=8)
    assert not np.allclose(
        numbers(case, "outputs", other.outputs), numbers(case, "outputs", expected.outputs)
    )


def test_outputs_are_in_the_users_units(case):
    need(case, "reconstruct")
    made = case.model.generate(200, seed=0, gaps=False).outputs
    smoothed = case.model.denoise(case.rows, smooth=True).outputs
    for outputs in (case.model.reconstruct(case.rows).outputs, smoothed, made):
        if case.kind == "image":
            assert outputs.shape[1:] == (7, 8)
            assert outputs.min() >= 0 and 64 < outputs.max() <= 255
            continue
        frame = pd.DataFrame(outputs)
        assert list(frame) == samples.CUSTOMER_COLUMNS and not frame.isna().any(axis=None)
        assert frame.age.dtype == np.int64 and frame.age.between(10, 80).all()
        assert set(frame.plan) <= {"free", "pro", "=team"} and set(frame.active) <= {"yes", "no"}
        assert frame.joined.str.fullmatch(r"20(19|2\d)-\d\d-\d\d").all()
        assert (frame.clock - 1.7e9).abs().max() < 300 and frame.clock.std() > 10


def test_it_scores_as_it_reconstructs_and_explains_every_row(case):
    need(case, "score")
    reply = case.model.score(case.rows, explain=True)
    for scores in (reply.anomaly_scores, case.model.score(case.rows).anomaly_scores):
        np.testing.assert_allclose(
            scores, case.model.reconstruct(case.rows).anomaly_scores, rtol=1e-5, atol=1e-6
        )
    if case.kind == "image":
        assert reply.anomaly_maps.shape == case.rows.shape
        return
    for row, reasons in zip(case.rows, reply.reasons, strict=True):
        assert 1 <= len(reasons) <= 3 and all(each["value"] == row[each["column"]] for each in reasons)
    (reasons,) = case.model.score(case.rows[0] | {"plan": "platinum"}, explain=True).reasons
    assert ("plan", "platinum") in [(each["column"], each["value"]) for each in reasons]


def test_it_rebuilds_rows_better_than_the_mean_row_does(case):
    need(case, "reconstruct")
    given = numbers(case, "outputs", case.rows)
    rebuilt = numbers(case, "outputs", case.model.reconstruct(case.rows).outputs)
    scale = np.nanstd(given, axis=0) if case.kind == "table" else 1
    assert np.nanmean(((rebuilt - given) / scale) ** 2) < 0.9 * np.nanmean((given / scale) ** 2)


def test_decoding_a_rows_code_gives_its_reconstruction(case):
    need(case, "generate")
    decoded = case.model.generate(codes=case.model.encode(case.rows))
    left, right = (
        numbers(case, "outputs", own.outputs) for own in (decoded, case.model.reconstruct(case.rows))
    )
    compared = np.ones(right.shape, bool)
    if case.kind == "table":  # a code shows no place in the calendar, and is decoded to no rare value
        real, names = numbers(case, "outputs", case.training), case.model.schema.names
        low, high = np.nanquantile(real, [0.05, 0.95], axis=0)
        compared = (right >= low) & (right <= high) & ~np.isin(names, case.model.manifest.advancing)
        age = names.index("age")
        compared[:, age] &= np.isclose(right[:, age, None], real[:, age]).sum(1) >= 10
    assert compared.mean() > 0.5
    np.testing.assert_allclose(left[compared], right[compared], rtol=1e-3, atol=1e-3)


def test_only_missing_fills_the_gaps_and_touches_nothing_else(case):
    need(case, "denoise")
    if case.kind == "table":
        holed = [row | {"age": None} for row in case.rows]
    else:
        holed = np.where(np.arange(8) == 3, np.nan, case.rows)
    given = numbers(case, "outputs", holed)
    filled = numbers(case, "outputs", case.model.denoise(holed, only_missing=True).outputs)
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[~np.isnan(given)], given[~np.isnan(given)])
    assert np.isfinite(case.model.encode(holed)).all()
