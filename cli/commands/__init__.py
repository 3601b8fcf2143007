"""The table of commands, and the parsing of a command line. Only the named command's module is imported.

A module's `configure_NAME(parser)` adds the flags of the command NAME and sets its `run` function. A plain
`configure(parser)` does so for all of a module's commands.
"""

from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple, NoReturn

from ...api.errors import quoted, suggest
from ..flags import add_store


class Command(NamedTuple):
    """A command's entry in the help, and where its code is."""

    module: str  # in this folder
    summary: str
    example: str  # what follows the command's name


GROUPS = {
    "Train and serve": {
        "demo": Command("demo", "train on real data, serve it, and call every operation", ""),
        "train": Command("train", "train a model, or the next version of one", "wine.csv --name wine"),
        "methods": Command("train", "list the methods, or one method's options", "vae"),
        "serve": Command("serve", "serve the store's models over REST and gRPC", "--port 8000"),
        "worker": Command("serve", "run retraining jobs from Redis", "--redis redis://localhost:6379"),
        "jobs": Command("jobs", "list, follow or cancel retraining jobs", "--limit 10"),
    },
    "Run a model on a file": {
        "encode": Command("operations", "turn a file's rows into codes", "wine wine.csv -o codes.npy"),
        "reconstruct": Command(
            "operations", "rebuild a file's rows, and score them as anomalies", "wine wine.csv --explain"
        ),
        "score": Command("operations", "find a file's anomalies, and say why", "wine wine.csv --top 10"),
        "cluster": Command("operations", "assign a file's rows to clusters", "wine wine.csv --keep id"),
        "clusters": Command("clusters", "describe a model's clusters: share, name and traits", "wine --json"),
        "similar": Command(
            "similar", "find the nearest indexed rows, or near-duplicates", "wine new.csv --k 5"
        ),
        "index": Command("similar", "add a file's rows to those that `similar` finds", "wine new.csv"),
        "denoise": Command(
            "operations",
            "clean a file's rows and fill their gaps",
            "wine wine.csv -o filled.csv",
        ),
        "predict": Command("operations", "predict the labels of a file's rows", "grader wine.csv --keep id"),
        "generate": Command("operations", "make new rows", "digits --count 64 --seed 1 -o sheet.png"),
        "evaluate": Command("report", "measure how well a model answers on a file's rows", "wine new.csv"),
        "report": Command("report", "draw what a model found, as one HTML file", "wine -o wine.html"),
    },
    "Manage the store": {
        "models": Command("store", "list the stored models", "--json"),
        "show": Command("store", "show a model's versions, columns and metrics", "wine@2"),
        "promote": Command("store", "serve a version under its name", "wine@2"),
        "rollback": Command("store", "go back to the version that was served before", "wine"),
        "copy": Command("store", "copy a version to another store", "wine --to s3://models/live"),
        "delete": Command("store", "erase every version of a model, and cancel its jobs", "wine"),
        "prune": Command("store", "remove old versions, data sets and job records", "--keep 3 --dry-run"),
        "export": Command("store", "write a model's graphs, for any ONNX runtime", "wine graphs/"),
        "quantize": Command("store", "store a faster, slightly less exact int8 version", "digits"),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}


class _Parser(ArgumentParser):
    """A parser whose errors take one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"latentry: {message}; see `{self.prog} --help`.\n")


def build_parser(name: str | None = None) -> ArgumentParser:
    """Build a command's parser or, with no name, the top-level one that lists the commands."""
    if name is None:
        return _top_level_parser()
    module_name, summary, example = COMMANDS[name]
    parser = _Parser(
        prog=f"latentry {name}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"Example: latentry {name} {example}" if example else None,
        allow_abbrev=False,
    )
    parser.set_defaults(command=name)
    module = import_module(f".{module_name}", __package__)
    configure = getattr(module, f"configure_{name}", None) or module.configure
    configure(parser)
    add_store(parser)
    return parser


def parse(words: Sequence[str]) -> Namespace:
    """The arguments, with `command` and its `run`. Help, --version and usage errors raise `SystemExit`."""
    parser = build_parser()
    outer = parser.parse_args(words)
    if outer.version:
        from importlib.metadata import version

        print(f"latentry {version('latentry')}")
        parser.exit()
    name, *rest = outer.line or ["help"]
    if name == "help":
        return parse([*rest[:1], "--help"])
    if name not in COMMANDS:
        parser.exit(2, f"latentry: There is no command {quoted(name)}; {suggest(name, COMMANDS)}\n")
    store = [f"--store={outer.store}"] if outer.store else []
    return build_parser(name).parse_intermixed_args([*store, *rest])


def _top_level_parser() -> ArgumentParser:
    lines = ["Turn a raw table or a set of images, with no labels, into a served model."]
    for title, group in GROUPS.items():
        lines += [f"\n{title}:", *(f"  {name:<14}{command.summary}" for name, command in group.items())]
    parser = _Parser(
        prog="latentry",
        usage="latentry COMMAND [options]",
        description="\n".join(lines),
        epilog="Start with `latentry demo`. `latentry COMMAND --help` gives a command's options.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("--store", help=SUPPRESS)
    parser.add_argument("line", nargs=REMAINDER, help=SUPPRESS)
    return parser
