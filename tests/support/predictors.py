"""Versions with a `predict` graph whose answers a test can work out for itself."""

import numpy as np
from onnx import helper, numpy_helper, parser

from latentry.api.targets import Target
from latentry.models.manifest import GraphSpec, TensorSpec

TIER = Target(column="tier", classes=("=gold", 'say "100%b"', "größer"))
STARS = Target(column="stars", classes=(1, 3, 5))
PAID = Target(column="paid", classes=(False, True))
PRICE = Target(column="@price")


def expected_predictions(cells, target):
    """What is predicted from these first cells: double the cell, or the class with the nearest centre."""
    if not target.classes:
        return (2 * np.asarray(cells, float)).tolist()
    return [target.classes[at] for at in np.abs(np.subtract.outer(cells, _centres(target))).argmin(1)]


def with_predictions(store, model, name, targets):
    """Store and promote a copy of `model` as `name`, with a `predict` graph for `targets`."""
    manifest = store.manifest(model)
    inputs = manifest.graphs["encode"].inputs[0]
    classes = sum(len(target.classes) for target in targets)
    outputs = [TensorSpec(name="predictions", dtype="float64", shape=(len(targets),))]
    outputs += [TensorSpec(name="probabilities", dtype="float32", shape=(classes,))] if classes else []
    graphs = {graph: manifest.graphs[graph] for graph in ("encode", "cluster")}
    files = {file: store.read(manifest, file) for file in ("encode.onnx", "cluster.onnx", "baseline.json")}
    files["baseline.json"] = files["baseline.json"].replace(b'"has_scores":true', b'"has_scores":false')
    graphs["predict"] = GraphSpec(inputs=(inputs,), outputs=tuple(outputs))
    files["predict.onnx"] = _graph(inputs, targets).SerializeToString()
    changes = {"name": name, "operations": tuple(graphs), "graphs": graphs, "targets": tuple(targets)}
    store.promote(name, store.publish(manifest.model_copy(update=changes), files).version)


def _centres(target):
    """The first cell that each class of `target` stands for."""
    return 30.25 + 15 * np.arange(len(target.classes))


def _graph(inputs, targets):
    """The ONNX graph that predicts `targets` from each row's first cell."""
    steps = [
        "wide = Cast <to = 11> (inputs)",
        "first = Constant <value_ints = [0]> ()",
        "cell = Gather <axis = 1> (wide, first)",
    ]
    for at, target in enumerate(targets):
        steps += [
            f"off{at} = Sub(cell, centres{at}) far{at} = Abs(off{at}) near{at} = Neg(far{at})",
            f"narrow{at} = Cast <to = 1> (near{at}) shares{at} = Softmax(narrow{at})",
            f"best{at} = ArgMax <axis = 1> (shares{at}) answer{at} = Cast <to = 11> (best{at})",
        ] if target.classes else [f"answer{at} = Add(cell, cell)"]  # fmt: skip
    classed = [at for at, target in enumerate(targets) if target.classes]
    steps.append(
        f"predictions = Concat <axis = 1> ({', '.join(f'answer{at}' for at in range(len(targets)))})"
    )
    outputs = "double[N, ?] predictions"
    if classed:
        steps.append(f"probabilities = Concat <axis = 1> ({', '.join(f'shares{at}' for at in classed)})")
        outputs += ", float[N, ?] probabilities"
    kind = "double" if inputs.dtype == "float64" else "float"
    graph = parser.parse_graph(f"rule ({kind}[N, ?] inputs) => ({outputs}) {{ {' '.join(steps)} }}")
    graph.initializer.extend(numpy_helper.from_array(_centres(targets[at]), f"centres{at}") for at in classed)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
