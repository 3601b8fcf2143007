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
    """A reply's tensors as arrays, and its `outputs` as an array or as named rows."""
    found = {field.name: array(value) for field, value in reply.ListFields() if isinstance(value, pb.Tensor)}
    if form := reply.outputs.WhichOneof("form"):
        outputs = reply.outputs
        found["outputs"] = array(outputs.tensor) if form == "tensor" else MessageToDict(outputs.rows)["rows"]
    return found
