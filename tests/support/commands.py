"""Running the `latentry` command, and checking its errors."""

import subprocess

from latentry.cli.background import COMMAND, clean_environment


def latentry(*arguments, cwd=None, env=None):
    """Run the command in a real process, and return the `CompletedProcess`."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=clean_environment(env), timeout=900
    )


def assert_refused(finished, *words):
    """Assert a non-zero exit with no traceback, and an error message that contains all of `words`."""
    assert finished.returncode != 0
    assert "Traceback" not in finished.stderr
    assert finished.stdout == ""
    message = finished.stderr.splitlines()[-1]
    assert message.startswith("latentry: ")
    for word in words:
        assert word in message
