"""The console has words of its own for every flag and command that the service's messages name."""

import ast
import re
from pathlib import Path

import pytest

from latentry.api.errors import quoted
from latentry.data.readers.body_options import flags_as_options
from latentry.data.readers.tables.questions import format_flag
from support.browser import strict_page
from support.console import visit

pytestmark = pytest.mark.xdist_group("console")

ROOT = Path(__file__).parents[3]
PACKAGES = ("api", "data", "jobs", "metrics", "models", "reports", "service", "training")
FLAG_OR_COMMAND = re.compile(r"(?<![\w-])--[a-z]|`latentry [a-z]")

# Text that the console never shows, by the start of its file's path and a pattern of its words.
NEVER_SHOWN = {
    "api/stubs/": "",
    "data/readers/body": r"\\\.\$$",  # patterns
    "jobs/inspection.py": r"\\\.\$$",
    "models/index/index.py": "pass --id file|takes no --id|add the rows with --id",  # `latentry index`
    "models/recipe.py": "`latentry methods|It implies --index",  # the schema of a job
    "reports/evaluation.py": "--target",
    "reports/sections/": "`latentry report`",  # a report is a document of its own
    "service/access.py": "^Listening on",
    "service/rest/management.py": "curl",
    "service/rpc/server.py": "",
    "service/server.py": "",
    "service/settings.py": "",
    "service/supervisor.py": "",
    "training/export/quantize.py": "",
}
# What an f-string's fields stand for, by a pattern of their code.
SAMPLES = {
    r"^quoted\(|^shlex": "'x'",
    "reference$": "shop@1",
    r"^column$|\.column$|\.name$|^others": "shop",
    r"\.join\(flags": "title=text",
    "^(error|hint)$": ".",
    "": "1",
}
# The messages that are put together from pieces: each piece, and the words around it.
WHOLES = {
    " --kind ": "pass --kind a=text{}b=text.",
    "--set 1=COLUMN": "and pass --set user=COLUMN --set item=COLUMN.",
    "pass --image-size": "{}.",
    "pass a smaller --image-size": "{}.",
    "is not 1 text; name its encoding with --encoding": "{}.",
    "with --from": "name one {}.",
    ", and name what to predict with --label": "{}.",
    "1 is the inherited --rule 'x'; to drop it, give that text.": "--no-rule 'x' is the inherited --rule 'x'",
    "--max-rows": "raise {}.",
    "--max-cells": "raise {}.",
    "--rule": "{} 'x' cannot be read",
    "--no-rule": "{} 'x' cannot be read",
    "To serve it anyway, run `latentry promote {}`.": "To serve it anyway, run `latentry promote shop@2`.",
}


@pytest.fixture(scope="module")
def reword(browser, keyed):
    """Gives a message's text as the console shows it, and the settings that it points at."""
    script = """async (text) => {
        const shown = (await import("./console/widgets.js")).message(text);
        const settings = [...shown.querySelectorAll("field-suggestion")].flatMap(({ settings }) => settings);
        return [shown.textContent, settings.map((own) => Object.values(own).filter((part) => part != null))];
    }"""
    with strict_page(browser) as page:
        visit(page, keyed)
        yield lambda text: page.evaluate(script, text)


def texts_in(node):
    """Each string of a syntax tree but its docstrings, with samples in an f-string's fields."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else sample(part) for part in node.values)
        for part in node.values:
            yield from texts_in(part.value) if isinstance(part, ast.FormattedValue) else ()
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def sample(field):
    code = ast.unparse(field.value)
    return next(text for pattern, text in SAMPLES.items() if re.search(pattern, code))


def messages_with_flags():
    """Each (file, message) of the source that names a flag or a command, and that the console could show."""
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        file, source = path.relative_to(ROOT).as_posix(), path.read_text()
        hidden = [pattern for start, pattern in NEVER_SHOWN.items() if file.startswith(start)]
        for text in filter(FLAG_OR_COMMAND.search, texts_in(ast.parse(source))):
            if not any(re.search(pattern, text) for pattern in hidden):
                yield file, WHOLES[text].format(text) if text in WHOLES else text
        for option in re.findall(r"""format_flag\(["'](\w+)""", source):
            value = "1" if option.endswith("line") else "a=text" if option == "kind" else "a"
            yield file, f"pass {format_flag(option, value)}."


def test_no_message_of_the_source_is_shown_with_a_flag(reword):
    shown = [(file, reword(text)[0]) for file, text in messages_with_flags()]

    assert len(shown) > 90
    left = [f"{file}: {text}" for file, text in shown if FLAG_OR_COMMAND.search(text)]
    assert not left, "\n".join(["These need a phrase in service/console/wording.js:", *left])


ODD = """it's "a" \\ --fresh"""
REWORDED = [
    (
        "'1,234' may have a mark; pass --decimal '.' or --decimal ',' to say which.",
        "'1,234' may have a mark; set Decimal to . or set Decimal to , to say which.",
        [["decimal", "."], ["decimal", ","]],
    ),
    (
        f"correct that, or pass {format_flag('na', '-x')} {format_flag('na', ODD)} if that marks a gap, or "
        f"{format_flag('kind', 'a=b=category')} if the column holds categories.",
        f"correct that, or add -x and {ODD} to NA if that marks a gap, or set the Kind of a=b to category if "
        "the column holds categories.",
        [["na", "-x"], ["na", ODD], ["kind", "a=b", "category"]],
    ),
    (
        f"Tables on the sheets 'May', {quoted(ODD)}; pick one with --sheet.\nWith --sheet 'May': no.",
        f"Tables on the sheets 'May', {quoted(ODD)}; pick one as the Sheet.\nWith Sheet set to May: no.",
        [["sheet", "May"], ["sheet", ODD], ["sheet"]],
    ),
    (
        "It is a number; use --method transfer, or pass --kind zip code=category.",
        "It is a number; set Method to transfer, or set the Kind of zip code to category.",
        [["method", "transfer"], ["kind", "zip code", "category"]],
    ),
    (
        "No column 'a'; choose from --na, with --id; or pass --fresh if the data is not meant to fit a@1.",
        "No column 'a'; choose from --na, with --id; or tick Start over if the data is not meant to fit a@1.",
        [["fresh", True]],
    ),
    (
        "The model of --from has no network to fine-tune; set finetune=false.",
        "The model in Learn from has no network to fine-tune; untick Finetune.",
        [["from"], ["finetune", False]],
    ),
    (
        "The file's own cells show --decimal ',' and are read so.",
        "The file's own cells show that Decimal is , and are read so.",
        [],
    ),
    ("It was trained with --promote never.", "It was trained with Promote set to never.", []),
]


@pytest.mark.parametrize(("text", "shown", "settings"), REWORDED)
def test_a_flag_reads_as_its_field(reword, text, shown, settings):
    assert reword(text) == [shown, settings]


def test_an_operation_s_message_reads_as_training_s_does(reword):
    of_readers = [text for file, text in messages_with_flags() if file.startswith("data/")]
    for text in [*of_readers, *(text for text, *_ in REWORDED[:3])]:
        assert reword(flags_as_options(text)) == reword(text)


@pytest.mark.parametrize(
    "own",
    [
        "--decimal",
        "or pass --fresh if",
        "pass the option 'na' as 1",
        "it's; pass --decimal ','",
        "The option 'seed' cannot be " * 5,
    ],
)
def test_a_user_s_text_that_looks_like_a_flag_is_left_alone(reword, own):
    for text in (
        f"Line 2 of --fresh.csv, column {quoted(own)}: {quoted(own)} is not a number.",
        f"9 rows, 1 column\n  {own}  number\nLeft out {own}: empty.\nLabels, never used as inputs: {own}.",
        f"The data has no column 'a'; choose from {own.replace('or pass', 'pass')}, b.",
    ):
        assert reword(text) == [text, []]
