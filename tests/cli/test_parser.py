"""Parsing a command line: help, examples, --store and usage errors."""

import shlex

import pytest

from latentry.cli.commands import COMMANDS, parse
from support.commands import assert_refused


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_takes_its_example(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse(["help", name])
    assert capsys.readouterr().out.startswith(f"usage: latentry {name}")
    assert parse([name, *shlex.split(COMMANDS[name].example)]).command == name


def test_the_store_may_be_named_on_either_side_of_the_command(monkeypatch):
    monkeypatch.setenv("LATENTRY_STORE", "variable")
    lines = ["models", "--store before models", "--store before models --store after"]
    assert [parse(line.split()).store for line in lines] == ["variable", "before", "after"]


def test_a_column_and_an_options_value_may_hold_an_equals_sign():
    arguments = parse(["train", "rows.csv", "--name=a", "--kind", "x>=1=boolean", "--set", "condition=x>=1"])
    assert (arguments.kind, arguments.options) == ([("x>=1", "boolean")], [("condition", "x>=1")])


def test_a_slip_is_one_line_and_the_status_2(command):
    assert_refused(slip := command("encod"), "did you mean 'encode'")
    assert_refused(other := command("encode", "customers"), "DATA", "latentry encode --help")
    assert slip.returncode == other.returncode == 2
