"""A command whose packages are absent names the extra to install."""

import subprocess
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


def test_with_only_the_clients_packages_help_works_and_a_command_names_the_extra():
    script = (
        "import sys; sys.modules.update(obstore=None, onnxruntime=None, fastapi=None)\n"
        "from latentry.cli.main import main; main()"
    )

    def run(word):
        return subprocess.run([sys.executable, "-P", "-c", script, word], capture_output=True, text=True)

    assert run("--help").returncode == run("--version").returncode == 0
    assert_refused(run("models"), "install Latentry with the cpu extra")
