"""The ONNX files are lean, private and faithful."""

import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest

from latentry.api.errors import TrainingFailed
from latentry.models.runtime import Runtime
from latentry.models.store import Store
from latentry.training import train
from latentry.training.export.graphs import export
from latentry.training.export.parity import check_parity


def operators(graphs, name):
    """The types of the nodes of one graph, in order."""
    return [node.op_type for node in onnx.load_from_string(graphs[name][1]).graph.node]


@pytest.fixture(scope="module")
def model(fit, digits):
    """A small autoencoder of digits."""
    return fit(digits[:200], "ae", hidden=[32, 16], latent=4, epochs=10, clusters=3)


@pytest.fixture(scope="module")
def graphs(model):
    """Its exported graphs."""
    return export(model.network)


def test_an_image_encoder_is_a_bare_mlp_that_takes_raw_pixels(model, graphs):
    assert operators(graphs, "encode") == ["Gemm", "Relu", "Gemm", "Relu", "Gemm"]
    (codes,) = Runtime("cpu").open(graphs["encode"][1])(["codes"], {"inputs": model.rows.astype(np.float32)})
    np.testing.assert_allclose(codes, model.codes(), atol=1e-4)


def test_a_tables_prelude_is_six_ops_however_many_columns(fit):
    model = fit(np.random.default_rng(0).normal(size=(100, 30)), "ae", hidden=[16], epochs=1, clusters=2)
    assert operators(export(model.network), "encode").index("Gemm") == 6


def test_the_default_table_model_answers_a_row_alike_among_complete_and_incomplete_rows(fit, customers):
    model = fit(customers, "denoising-ae", hidden=[8], epochs=1, clusters=2)
    graphs, incomplete = export(model.network), np.isnan(model.rows).any(1)
    for graph, field in (("reconstruct", "anomaly_scores"), ("denoise", "outputs")):
        onnx.checker.check_model(graphs[graph][1], full_check=True)
        session, expected = Runtime("cpu").open(graphs[graph][1]), model.run(graph)[field]
        for rows in (incomplete, ~incomplete, slice(None)):
            np.testing.assert_allclose(
                session([field], {"inputs": model.rows[rows]})[0], expected[rows], 1e-3
            )


def test_graphs_are_valid_and_hold_no_paths(graphs):
    for _, content in graphs.values():
        onnx.checker.check_model(content, full_check=True)
        assert b".py" not in content


def test_a_graph_that_differs_from_torch_is_caught(fit, digits, model, graphs):
    rows = model.held_out.astype(np.float32)
    check_parity(model.network, graphs, rows)
    other = fit(digits[:200], "ae", hidden=[32, 16], latent=4, epochs=11, clusters=3)
    with pytest.raises(TrainingFailed, match="'encode' gives other 'codes'"):
        check_parity(other.network, graphs, rows)


def test_a_conv_network_on_odd_colour_images_takes_any_number_of_rows(fit):
    images = np.random.default_rng(0).integers(256, size=(30, 9, 13, 3), dtype=np.uint8)
    model = fit(images, "vae", backbone="conv", hidden=[4, 8], epochs=2, clusters=2)
    check_parity(model.network, export(model.network), model.rows.astype(np.float32))


def test_a_small_run_never_loads_the_compiler(tmp_path):
    script = (
        "import sys, numpy; from latentry.training import train;"
        "train(numpy.random.default_rng(0).normal(size=(40, 3)), 'm', method='ae', epochs=1, store='s');"
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_an_unknown_category_raises_the_score_of_its_own_row_alone(tmp_path):
    store = Store(tmp_path)
    cells = np.random.default_rng(0).choice(np.array(["a", "b", "c", None]), (200, 4))
    train(pd.DataFrame(cells, columns=list("wxyz")), "letters", store=store, epochs=1)
    model, row = store.load("letters"), dict.fromkeys("wxyz", "a")

    scores = model.score([row, row, row | {"y": "new"}, row, row]).anomaly_scores

    assert scores[2] > 1 and np.delete(scores, 2) == pytest.approx(model.score([row]).anomaly_scores[0])
