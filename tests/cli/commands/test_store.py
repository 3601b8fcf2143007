"""The commands that show and promote a store's versions."""

import json

from support.commands import assert_refused


def test_promote_and_rollback_show_in_models_and_show(command):
    assert command("promote", "readings@2").stdout == "readings now serves version 2.\n"
    assert command("models").stdout.splitlines()[-1].split()[:4] == ["readings", "2", "2", "pca"]
    assert command("rollback", "readings").stdout == "readings now serves version 1.\n"
    assert json.loads(command("show", "readings", "--json").stdout)["versions"] == [1, 2]
    assert command("show", "readings@2").stdout.startswith("readings@2, not promoted")
    assert_refused(command("promote", "readings"), "Name one version")
    assert_refused(command("rollback", "readings@1"), "latentry promote readings@1")
    assert_refused(command("show", "reading"), "did you mean 'readings'")
