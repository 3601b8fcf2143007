"""Runs `latentry`."""

import subprocess

from latentry.cli.background import COMMAND, clean_environment


def latentry(*arguments, cwd=None, env=None):
    """The command as a real process."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=clean_environment(env), timeout=900
    )


def assert_refused(finished, *words):
    """A non-zero exit, and a last line that is one sentence with `words` in it."""
    assert finished.returncode != 0
    assert "Traceback" not in finished.stderr
    assert finished.stdout == ""
    message = finished.stderr.splitlines()[-1]
    assert message.startswith("latentry: ")
    for word in words:
        assert word in message
