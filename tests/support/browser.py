"""A real headless Chromium, and pages that fail their test if they log an error or request another host."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

_TIMEOUT = 240_000  # milliseconds: it catches a hang, not slowness

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_LOCAL = re.compile(r"(about|blob|data|file):|http://(127\.0\.0\.1|localhost)[:/]")


@contextmanager
def chromium():
    """Run a browser. Keep it for one module at most, since Playwright's event loop blocks `asyncio.run`."""
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        pytest.fail("There is no chromium on the PATH; run `make tools`.")
    expect.set_options(timeout=_TIMEOUT)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS, timeout=_TIMEOUT)
        yield browser
        browser.close()


@contextmanager
def strict_page(browser, *, allowed=(), **options):
    """A page in a new context, which `options` go to, such as `viewport` or `offline`.

    On leaving, there must have been no console error, uncaught exception, dialog or request to another
    machine. Chromium logs each refused request as an error, so `allowed` lists texts that excuse one.
    """
    problems = []

    def on_console(message):
        if message.type == "error" and not any(text in message.text for text in allowed):
            problems.append(f"Logged: {message.text} ({message.location['url']})")

    def on_request(request):
        if not _LOCAL.match(request.url):
            problems.append(f"Requested: {request.url}")

    def on_dialog(dialog):
        problems.append(f"Opened a dialog: {dialog.message}")
        dialog.dismiss()

    with browser.new_context(**options) as context:
        context.set_default_timeout(_TIMEOUT)
        context.on("console", on_console)
        context.on("request", on_request)
        context.on("dialog", on_dialog)
        context.on("weberror", lambda thrown: problems.append(f"Threw: {thrown.error}"))
        yield context.new_page()
    assert not problems, problems
