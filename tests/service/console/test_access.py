"""Who can reach the console, and how: keys, a path prefix, the keyboard and a phone."""

import httpx
import pytest
from playwright.sync_api import Error, expect

from support import samples
from support.browser import strict_page
from support.console import (
    ADMIN_KEY,
    API_KEY,
    choose_file,
    enter_key,
    follow,
    pick,
    press,
    run,
    visit,
    wait_until_rendered,
)

pytestmark = pytest.mark.xdist_group("console")

# What is visible and reaches past the window's side, unless it lies in a part that scrolls on purpose.
_OVERFLOWING = """() => [...document.body.querySelectorAll("*")]
    .filter(part => part.checkVisibility() && !part.closest(".grid, pre *"))
    .filter(part => part.getBoundingClientRect().right > document.documentElement.clientWidth + 0.5)
    .map(part => part.outerHTML.slice(0, 80))"""
_UNNAMED = """() => [...document.querySelectorAll("input, select, textarea, button, a, iframe")]
    .filter(part => !(part.labels?.length || part.ariaLabel || part.title))
    .filter(part => !(part.matches("a, button") && part.textContent))
    .map(part => part.outerHTML.slice(0, 80))"""


def test_only_the_consoles_own_files_are_open_to_all(keyed):
    with httpx.Client(base_url=keyed.url, timeout=120, trust_env=False) as http:
        for path in ("/", "/docs", "/console/main.js", "/console/console.css"):
            reply = http.get(path)
            assert reply.status_code == 200
            assert "default-src 'none'; script-src 'self';" in reply.headers["content-security-policy"]
            assert http.get(path, headers={"If-None-Match": reply.headers["etag"]}).status_code == 304
        assert "script-src" not in http.get("/console/frame.html").headers["content-security-policy"]
        for path in ("/console/", "/console/%2e%2e/settings.py", "/console/%2e%2e/models"):
            assert http.get(path).json()["code"] == "not_found"
        assert http.post("/datasets/any/preview", json={}).status_code == 401


def test_the_browser_refuses_to_parse_text_as_markup(browser, keyed):
    with strict_page(browser, allowed=["TrustedHTML"]) as page:
        visit(page, keyed)
        with pytest.raises(Error, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<i>'")


def test_a_key_is_asked_for_and_kept_for_the_tab_alone(page, keyed):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    visit(page, keyed, "models", "readings@2")
    enter_key(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("no such key")
    enter_key(page, ADMIN_KEY)
    expect(page.get_by_text("Version 2, not served")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Version 2, not served")).to_be_visible()

    assert not [address for address in (*addresses, page.url) if "dmin-" in address]
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    follow(page, "Key")
    press(page, "Forget the key")
    expect(page.get_by_role("heading", name="This service needs a key")).to_be_visible()


def test_the_operations_key_calls_a_model_and_manages_nothing(page, keyed):
    visit(page, keyed, key=API_KEY)
    page.get_by_label("Model").fill("readings")
    press(page, "Open")
    pick(page, "JSON")
    page.get_by_role("textbox", name="Rows").fill("[[50, 51, null, 49, 48]]")
    result, _ = run(page, "Fill gaps")
    expect(result.get_by_role("row")).to_have_count(1 + 5)

    follow(page, "Jobs")
    expect(page.get_by_text("The operation key cannot manage")).to_be_visible()
    enter_key(page, ADMIN_KEY)
    expect(page.get_by_text("No jobs yet")).to_be_visible()


def test_it_works_under_a_path_prefix(page, keyed):
    prefix, strays = f"{keyed.url}/tools/latentry/", []

    def proxy(route):
        if not route.request.url.startswith(prefix):
            strays.append(route.request.url)
        route.continue_(url=route.request.url.replace(prefix, f"{keyed.url}/"))

    page.route("**/*", proxy)
    page.goto(f"{prefix}docs")
    follow(page, "Models")
    enter_key(page, ADMIN_KEY)
    expect(page.get_by_role("heading", name="Models")).to_be_visible()
    follow(page, "readings")
    follow(page, "Try it")
    run(page, "Embed")

    expect(page.get_by_role("group", name="The call")).to_contain_text(f"'{prefix}encode?model=readings&")
    assert strays == []


def test_it_works_by_keyboard_alone(page, keyed):
    def tab_to(target):
        target.wait_for()
        wait_until_rendered(page)
        for _ in range(80):
            page.keyboard.press("Tab")
            if target.evaluate("target => target === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}.")

    def enter(role, name):
        tab_to(page.get_by_role(role, name=name, exact=True))
        page.keyboard.press("Enter")

    visit(page, keyed)
    page.keyboard.type(f"{API_KEY}\n")
    expect(page.get_by_label("Model")).to_be_focused()
    enter("link", "use the admin key")
    expect(page.get_by_label("Key", exact=True)).to_be_focused()
    page.keyboard.type(f"{ADMIN_KEY}\n")
    enter("link", "readings")
    expect(page.get_by_role("heading", name="readings")).to_be_focused()
    enter("link", "Try it")
    tab_to(page.get_by_role("radio", name="Find anomalies"))
    page.keyboard.press("ArrowRight")
    enter("button", "Run")
    expect(page.get_by_text("Cells changed")).to_be_visible()
    expect(page.get_by_role("button", name="Run")).to_be_focused()

    enter("link", "Retrain")
    with page.expect_file_chooser() as opened:
        tab_to(page.get_by_label("Drop new data here"))
        page.keyboard.press("Space")
    opened.value.set_files({"name": "more.npy", "mimeType": "", "buffer": samples.npy(samples.readings())})
    tab_to(page.get_by_role("radio", name="pca", exact=True))
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("radio", name="pca", exact=True)).not_to_be_checked()
    tab_to(page.get_by_role("button", name="Start training"))


def test_every_page_fits_a_phone_and_names_its_controls(browser, keyed):
    def check():
        wait_until_rendered(page)
        page.locator("details.folded").evaluate_all("parts => parts.forEach(part => part.open = true)")
        assert (page.evaluate(_OVERFLOWING), page.evaluate(_UNNAMED)) == ([], []), page.url

    rows = samples.customers(200).rename(columns={"id": "an_unbroken_name_" * 6})
    keyed.http.post("/encode?model=customers", json={"inputs": samples.records(rows)}).raise_for_status()
    with strict_page(browser, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        visit(page, keyed)
        check()
        visit(page, keyed, key=ADMIN_KEY)
        check()
        for link in ("customers", "Drift", "Versions", "Try it"):
            follow(page, link)
            check()
        for task in ("Make synthetic rows", "Find anomalies", "Reconstruct"):
            run(page, task)
            check()
        for link in ("API", "Jobs", "Train a model"):
            follow(page, link)
            check()
        choose_file(page, "a_long_name_" * 9, rows.to_csv(index=False).encode())
        expect(page.get_by_role("heading", name="Columns")).to_be_visible()
        check()
