"""The manual's examples work as they are written, and print what it shows."""

import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from latentry.cli.background import clean_environment
from latentry.cli.commands import parse
from latentry.models import Store
from support import samples
from support.manual import PAGES, Block, blocks, output_matches
from support.service import eventually, running_service

TUTORIALS = ["docs/tutorials/table.md", "docs/tutorials/images.md"]


class Reader:
    """A reader who runs the examples of pages in one folder, and leaves the service running."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.service, self.followed = folder, stack, None, set()

    def follow(self, page):
        """Run a page's examples in order, once, and check their output."""
        if page in self.followed:
            return
        self.followed.add(page)
        namespace = {}
        for block in blocks(page):
            if block.runs:
                code = self._on_our_ports(block.text)
                printed = self._python(code, namespace) if block.language == "python" else self._shell(code)
                assert not block.output or output_matches(block.output, printed), (
                    f"{page}:\n{code}\n{printed}"
                )
                # Over HTTP a refusal is no failure of curl's, so it must not pass unseen.
                assert block.output or '{"error":' not in printed, f"{page}:\n{code}\n{printed}"
                eventually(self._service_has_caught_up)

    def _python(self, code, namespace):
        """Run Python code, and return what it printed."""
        with chdir(self.folder), redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
            exec(code, namespace)
        return printed.getvalue()

    def _shell(self, code):
        """Run shell code, and return what it printed. A final `latentry serve` starts in the background."""
        code, serves = re.subn(r"^latentry serve\n\Z", "", code, flags=re.MULTILINE)
        # A reply that is saved with -o is never printed, so there its status has to tell.
        curl = 'curl() { command curl --silent --show-error $([[ " $* " = *" -o "* ]] && echo --fail) "$@"; }'
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        finished = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", f"{curl}\n{code}"],
            cwd=self.folder,
            env=clean_environment({"PATH": path, "no_proxy": "*"}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        assert finished.returncode == 0, f"{code}\n{finished.stdout}"
        if serves and not self.service:
            self.service = self.stack.enter_context(running_service(self.folder / "latentry-store"))
        return finished.stdout

    def _on_our_ports(self, code):
        """`code` with the manual's default ports replaced by those of the running service."""
        assert not re.search(r"://(?!localhost:800[01])\w", code), f"Mark this block as not run:\n{code}"
        if not self.service:
            assert "localhost" not in code, "No service has been started yet."
            return code
        rest = self.service.url.removeprefix("http://")
        return code.replace("localhost:8000", rest).replace("localhost:8001", self.service.grpc_address)

    def _service_has_caught_up(self):
        """Whether the service has seen every promotion, as it would have before a person typed again."""
        return not self.service or all(
            self.service.http.get("/layout", params={"model": model["name"]}).json()["version"]
            == model["version"]
            for model in Store(self.folder / "latentry-store").overview()
        )


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """One reader for all pages, since later pages use the models of the tutorials."""
    folder = tmp_path_factory.mktemp("reader")
    table = samples.customers(100)[["age", "plan", "spend"]]
    table.to_csv(folder / "customers.csv", index=False)  # the file that the README trains on
    with ExitStack() as stack:
        yield Reader(folder, stack)


@pytest.mark.xdist_group("manual")
@pytest.mark.parametrize("page", [page for page in PAGES if any(block.runs for block in blocks(page))])
def test_a_pages_examples_run_and_print_what_it_shows(reader, page):
    for each in [page] if page in TUTORIALS else [*TUTORIALS, page]:
        reader.follow(each)


@pytest.mark.parametrize("page", PAGES)
def test_examples_that_are_not_run_still_parse(page):
    for block in blocks(page):
        assert block.language, f"This block names no language:\n{block.text}"
        if block.language == "python":
            compile(block.text, page, "exec")
        if block.language == "sh" and not block.runs:
            lines = block.text.replace("\\\n", " ")
            # After -n it is kubectl's namespace.
            for words in re.findall(r"(?<!\S)(?<!-n )latentry(?:\.cli)? ([a-z][^|>&;\n]*)", lines):
                parse(shlex.split(words, comments=True))


@pytest.mark.parametrize(
    ("comment", "shown", "printed", "matches"),
    [
        ("", '{"version": 1, "codes": [0.5, ...]}', '{"version":1,"codes":[-2e-05,7]}', True),
        ("", "version 1", "version 2", False),
        ("", "Promoted.", "Not promoted.", False),
        ("", "one", "one more", False),
        ("numbers vary", "cluster 1", "cluster 2", True),
        ("numbers vary", "1 2", "12", False),
        ("numbers within 10%", "90% right", "85% right", True),
        ("numbers within 10%", "90% right", "60% right", False),
        ("numbers within 10% or 1", "0.1", "0.9", True),
    ],
)
def test_an_output_is_compared_as_its_comment_says(comment, shown, printed, matches):
    assert output_matches(Block(comment, "text", shown, None), printed) == matches
