"""Building gRPC requests and reading replies, as a caller would."""

import numpy as np
from google.protobuf.json_format import MessageToDict, ParseDict

from latentry.api.stubs import latentry_pb2 as pb
from latentry.service.rpc.framing import field


def tensor(array):
    """An array as a `Tensor` message."""
    return pb.Tensor(dtype=array.dtype.name, shape=array.shape, data=array.tobytes())


def nested(path, content):
    """A serialised message that holds `content` under the field numbers of `path`."""
    for number in reversed(path):
        content = b"".join(field(number, [content]))
    return content


def array(message):
    """A `Tensor` message as an array."""
    return np.frombuffer(message.data, message.dtype).reshape(message.shape)


def columns(**cells):
    """A `Data` message of columns, each given as a list."""
    lists = {str: "texts", bool: "booleans"}
    named = (
        pb.Cells(name=name, **{lists.get(type(each[0]), "numbers"): each}) for name, each in cells.items()
    )
    return pb.Data(columns=pb.Columns(columns=named))


def rows_of(message):
    """A `Columns` message as named rows."""
    cells = [each.numbers or each.texts or each.booleans for each in message.columns]
    return _named([each.name for each in message.columns], zip(*cells, strict=True))


def request(model, inputs=None, **options):
    """A `Request` message. `inputs` is an array, a list of named rows, or a `Data` message."""
    if isinstance(inputs, np.ndarray):
        inputs = pb.Data(tensor=tensor(inputs))
    elif isinstance(inputs, list):
        inputs = ParseDict({"rows": {"rows": inputs}}, pb.Data())
    return pb.Request(model=model, inputs=inputs, **options)


def fields(reply):
    """A reply's fields in the shapes that REST gives them: arrays, or lists of named rows."""
    found = {field.name: array(value) for field, value in reply.ListFields() if isinstance(value, pb.Tensor)}
    for name, data in (("outputs", reply.outputs), ("predictions", reply.predictions)):
        if form := data.WhichOneof("form"):
            found[name] = array(data.tensor) if form == "tensor" else MessageToDict(data.rows)["rows"]
    if reply.changed:
        found["changed"] = [list(row.names) for row in reply.changed]
    if reply.reasons:
        rows = (MessageToDict(row).get("reasons", []) for row in reply.reasons)
        found["reasons"] = [[{"rule": None} | reason for reason in row] for row in rows]
    if reply.confidence:
        found["confidence"] = list(map(MessageToDict, reply.confidence))
    if isinstance(found.get("predictions"), np.ndarray):
        found["predictions"] = _named(
            [target.column for target in reply.targets], found["predictions"].tolist()
        )
    if classes := {target.column: list(target.classes) for target in reply.targets if target.classes}:
        shares = (_named(names, array(reply.probabilities[column])) for column, names in classes.items())
        found["probabilities"] = _named(classes, zip(*shares, strict=True))
    return found


def _named(names, rows):
    """Each row as a dict with these keys."""
    return [dict(zip(names, row, strict=True)) for row in rows]
