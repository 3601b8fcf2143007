"""The gRPC stubs match the `.proto` files and the operations."""

from pathlib import Path

from latentry.api import stubs
from latentry.api.operations import OPERATIONS
from latentry.api.stubs import latentry_pb2 as pb
from latentry.api.stubs.__main__ import compile_stubs


def test_the_committed_stubs_are_those_of_the_proto_files(tmp_path):
    compile_stubs(Path(__file__).parents[2] / "proto", tmp_path)
    made = sorted(tmp_path.iterdir())
    assert len(made) == 4
    for file in made:
        assert file.read_bytes() == Path(stubs.__file__).with_name(file.name).read_bytes(), "run `make stubs`"


def test_the_messages_have_every_operation_option_and_field():
    calls = pb.DESCRIPTOR.services_by_name["Latentry"].methods_by_name
    for name, operation in OPERATIONS.items():
        assert name.capitalize() in calls and f"Stream{name.capitalize()}" in calls
        assert set(operation.options.model_fields) <= set(pb.Request.DESCRIPTOR.fields_by_name)
        assert {field.name for field in operation.fields} <= set(pb.Reply.DESCRIPTOR.fields_by_name)
