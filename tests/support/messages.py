"""gRPC messages as a caller would make and read them."""

import numpy as np
from google.protobuf.json_format import MessageToDict, ParseDict

from latentry.api.stubs import latentry_pb2 as pb


def tensor(array):
    return pb.Tensor(dtype=array.dtype.name, shape=array.shape, data=array.tobytes())


def array(message):
    return np.frombuffer(message.data, message.dtype).reshape(message.shape)


def request(model, inputs=None, **options):
    """`inputs` is an array or a list of named rows."""
    if isinstance(inputs, np.ndarray):
        inputs = pb.Data(tensor=tensor(inputs))
    elif isinstance(inputs, list):
        inputs = ParseDict({"rows": {"rows": inputs}}, pb.Data())
    return pb.Request(model=model, inputs=inputs, **options)


def fields(reply):
    """A reply's tensors as arrays, and its `outputs` or `predictions` as an array or as named rows."""
    found = {field.name: array(value) for field, value in reply.ListFields() if isinstance(value, pb.Tensor)}
    for name, data in (("outputs", reply.outputs), ("predictions", reply.predictions)):
        if form := data.WhichOneof("form"):
            found[name] = array(data.tensor) if form == "tensor" else MessageToDict(data.rows)["rows"]
    if reply.probabilities:
        found["probabilities"] = {column: array(shares) for column, shares in reply.probabilities.items()}
    return found
