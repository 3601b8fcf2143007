"""The usual server for a mixed table: pandas, scikit-learn and ONNX Runtime behind FastAPI.

Its network has the layers of Latentry's encoder, and takes the features that scikit-learn makes.
"""

import io
import os
import sys
from itertools import pairwise

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import orjson
import pandas as pd
import pyarrow as pa
import uvicorn
from fastapi import FastAPI, Request, Response
from onnx import TensorProto, helper, numpy_helper
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def network(*widths: int) -> onnxruntime.InferenceSession:
    """An MLP with random weights and these layer widths, on one thread."""
    nodes, weights, last = [], [], "features"
    for layer, shape in enumerate(pairwise(widths)):
        weights.append(
            numpy_helper.from_array(np.random.default_rng(0).standard_normal(shape, np.float32), f"w{layer}")
        )
        nodes.append(helper.make_node("Gemm", [last, f"w{layer}"], [f"z{layer}"]))
        nodes.append(helper.make_node("Relu", [f"z{layer}"], [last := f"h{layer}"]))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("features", f"z{layer}")
    ]
    graph = helper.make_graph(nodes[:-1], "encoder", *ends, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


table = pd.read_parquet(sys.argv[1])
numeric = list(table.select_dtypes("number"))
features = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), numeric),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)
session = network(features.fit_transform(table).shape[1], 64, 32, 8)
READERS = {
    "application/json": lambda body: pd.DataFrame(orjson.loads(body)["inputs"]),
    "text/csv": lambda body: pd.read_csv(io.BytesIO(body)),
    "application/vnd.apache.arrow.stream": lambda body: pa.ipc.open_stream(body).read_pandas(),
}
app = FastAPI()


@app.post("/encode")
async def encode(request: Request) -> Response:
    """Parse, preprocess and encode the rows."""
    frame = READERS[request.headers["content-type"]](await request.body())
    (codes,) = session.run(None, {"features": features.transform(frame).astype(np.float32)})
    return Response(
        orjson.dumps({"codes": codes}, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json"
    )


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), access_log=False, log_level="warning")
