"""A table's version with small hand-written graphs, so that a test decides what is repaired or left blank."""

import numpy as np
import onnx.numpy_helper
import onnx.parser

from latentry.models.manifest import GraphSpec, TensorSpec

# A row's cell in the key column. With any other, its gaps get their columns' typical values.
REPAIR = 999  # So do all of its other cells.
LEAVE_BLANK = 998  # Its gaps stay.
OVERFLOW = 1e30  # What the graph computes for it is NaN.

_DENOISE = f"""
    key = Gather <axis = 1> (inputs, key_at)
    large = Pow(key, twenty)
    nothing = Mul(large, zero)
    smoothed = Add(typical, nothing)
    repair = Constant <value = double {{{REPAIR}}}> ()
    leave_blank = Constant <value = double {{{LEAVE_BLANK}}}> ()
    is_broken = Equal(key, repair)
    is_wrong = And(is_broken, others)
    is_explained = Equal(key, leave_blank)
    is_unexplained = Not(is_explained)
    is_blank = IsNaN(inputs)
    is_gap = And(is_blank, is_unexplained)
    is_replaced = Or(is_gap, is_wrong)
    outputs = Where(is_replaced, smoothed, inputs)
"""
_GENERATE = """
    wide = Cast <to = 11> (noise)
    nothing = Mul(wide, zero)
    filled = Add(typical, nothing)
    is_blank = Greater(wide, zero)
    outputs = Where(is_blank, blank, filled)
"""


def publish_scripted(store, model, name, key, **changes):
    """Copy `model` as `name`. It denoises by the column `key`, and generates typical cells or blanks."""
    manifest = store.manifest(model)
    schema, files, graphs = manifest.data_schema, store.files(manifest), dict(manifest.graphs)
    constants = {
        "typical": [float(column.typical) for column in schema.columns],
        "key_at": [schema.names.index(key)],
        "others": [other != key for other in schema.names],
        "zero": 0.0,
        "twenty": 20.0,
        "blank": np.nan,
    }
    for graph, inputs, complete, steps in (
        ("denoise", ["inputs"], "smoothed", _DENOISE),
        ("generate", ["noise"], "filled", _GENERATE),
        ("vary", ["inputs", "noise"], "filled", _GENERATE),
    ):
        graphs[graph] = GraphSpec(
            inputs=_tensors(inputs, schema.width), outputs=_tensors(["outputs", complete], schema.width)
        )
        files[f"{graph}.onnx"] = _onnx(graphs[graph], steps, constants)
    return store.publish(manifest.model_copy(update={"name": name, "graphs": graphs, **changes}), files)


def _tensors(names, width):
    return [
        TensorSpec(name=each, dtype="float32" if each == "noise" else "float64", shape=[width])
        for each in names
    ]


def _onnx(layout, steps, constants):
    def declare(tensors):
        kinds = {"float32": "float", "float64": "double"}
        return ", ".join(f"{kinds[each.dtype]}[N, {each.shape[0]}] {each.name}" for each in tensors)

    head = f'<ir_version: 9, opset_import: ["" : 18]> scripted ({declare(layout.inputs)})'
    model = onnx.parser.parse_model(f"{head} => ({declare(layout.outputs)}) {{{steps}}}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.array(v), k) for k, v in constants.items())
    return model.SerializeToString()
