import sys

import pytest

from latentry.api.errors import SetupError
from latentry.training import train
from support.commands import assert_refused


@pytest.mark.parametrize("absent", ["torch", "onnx"])
def test_whatever_trains_names_the_extra_if_any_part_of_it_is_absent(command, table, monkeypatch, absent):
    monkeypatch.setitem(sys.modules, absent, None)
    for line in (["train", table, "--name=new"], ["demo"], ["quantize", "digits"]):
        assert_refused(command(*line), "install Latentry with the train extra")
    with pytest.raises(SetupError, match="train extra"):
        train(table, "new", store=table.with_name("other"))
