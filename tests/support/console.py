"""Driving the web console as a user does, and data whose names are all markup."""

from urllib.parse import urlencode

from playwright.sync_api import expect

from . import samples

API_KEY, ADMIN_KEY = "operate-5521", "ädmin-8834"

# Each would add an <i> to the page, or run a command, if it were ever left unescaped.
FILE = """<i>it's "mine" & $(exit 1).csv"""
NUMBER = "<i class=x>age</i>"
CATEGORY = """plan's "name" `false` \\n"""
LABEL = "</td><i>region"
PLANS = {"free": "<i><img src=x onerror=alert(1)>", "pro": "it's $HOME \\ größer", "=team": "</script><i>"}


def markup_customers(count=200, seed=0):
    """`samples.customers` with markup for names and values, and two names that are special in JavaScript."""
    frame = samples.customers(count, seed)
    frame["plan"], frame["region"] = frame["plan"].map(PLANS), "<i>" + frame["region"]
    names = {
        "age": NUMBER,
        "plan": CATEGORY,
        "region": LABEL,
        "spend": "querySelectorAll",
        "clock": "__proto__",
    }
    return frame.rename(columns=names)


def visit(page, service, *parts, key=None, **query):
    """Load a console page afresh, and enter `key` when it is asked for."""
    page.goto("about:blank")
    page.goto(f"{service.url}/#/{'/'.join(parts)}?{urlencode(query)}")
    if key:
        enter_key(page, key)
        expect(page.get_by_role("heading", name="This service needs a key")).to_be_hidden()
    wait_until_rendered(page)


def enter_key(page, key):
    """Type a key into the prompt, and submit it."""
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")


def wait_until_rendered(page):
    """Wait for the page to be drawn, and assert that no user's text became an element."""
    expect(page.locator("main")).not_to_have_attribute("aria-busy", "true")
    assert page.locator("i, main script").count() == 0


def press(page, name):
    """Click the button with this name."""
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    """Click a link, and wait until its page has replaced this one."""
    title = page.locator("h1").element_handle()
    page.get_by_role("link", name=name, exact=True).click()
    title.wait_for_element_state("hidden")
    wait_until_rendered(page)


def pick(page, name):
    """Select the radio button with this name."""
    page.get_by_role("radio", name=name, exact=True).check()


def choose_file(page, name, content, media_type=""):
    """Put a file into the page's file input."""
    file = {"name": name, "mimeType": media_type, "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


def run(page, task):
    """Run a task. Returns the part of the page that shows its result, and the service's first reply."""
    pick(page, task)
    with page.expect_response(lambda response: response.request.method == "POST") as answered:
        press(page, "Run")
    result = page.get_by_role("region", name="Result")
    expect(result).to_contain_text("Answered by")
    wait_until_rendered(page)
    return result, answered.value.json()


def shown_rows(result):
    """The page of rows that a result shows, each as its cells' texts by heading."""
    heads, *rows = (
        result.get_by_role("group", name="Rows")
        .get_by_role("row")
        .evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))")
    )
    return [dict(zip(heads, row, strict=True)) for row in rows]


def download(page, title):
    """Press a download button. Returns the file's name and its content."""
    with page.expect_download() as saved:
        press(page, f"Download {title}")
    return saved.value.suggested_filename, saved.value.path().read_bytes()


def row_of(page, text):
    """The table row that has a cell with exactly this text."""
    return page.get_by_role("row").filter(has=page.get_by_text(text, exact=True))
