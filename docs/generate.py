"""Writes `models/catalogue.json` and the manual's reference tables from the code.

    python docs/generate.py

A table fills the space between `<!-- generated: NAME -->` and `<!-- end -->` in any page. A method's marker
is `<!-- options of METHOD -->`.
"""

import inspect
import json
import re
from argparse import Action
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet
from grpc_tools import protoc
from prometheus_client.parser import text_string_to_metric_families

from latentry import training
from latentry.api import Client, errors
from latentry.api.model import Operations
from latentry.api.operations import OPERATIONS
from latentry.cli.background import background_service, clean_environment
from latentry.cli.commands import GROUPS, build_parser
from latentry.models import Store
from latentry.models.catalogue import CATALOGUE_PATH, describe_values
from latentry.service.settings import Settings
from latentry.training.catalogue import build_catalogue
from latentry.training.methods import METHODS

ROOT = Path(__file__).parents[1]

_MARKED = re.compile(r"^(<!-- (?:generated: |(?=options of ))(.+) -->\n)(?s:.*?)(<!-- end -->)", re.MULTILINE)
# These groups of flags are listed once, and each command links to them.
_SHARED_FLAGS = {
    "reading": "[reading flags](#reading-flags)",
    "settings": "[settings](deployment.md#settings)",
}
_STORE_METHODS = (
    "load",
    "names",
    "versions",
    "describe",
    "promote",
    "rollback",
    "export",
    "index",
    "duplicates",
    "delete",
)

Tables = Iterator[tuple[str, str]]  # each marker's name, and its Markdown


def generate() -> dict[Path, str]:
    """The text that each generated file should have."""
    methods = (catalogue := build_catalogue())["methods"]
    pages = {path: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("docs/**/*.md"))}
    homes = _place_methods(methods, pages)
    parts = (_methods(methods, homes), _operations(), _commands(), _python(), _errors(), _grpc(), _service())
    tables = {name: text for part in parts for name, text in part}
    return {CATALOGUE_PATH.resolve(): json.dumps(catalogue, indent=1) + "\n"} | {
        path: _MARKED.sub(lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}", text)
        for path, text in pages.items()
    }


def _place_methods(methods: dict[str, Any], pages: dict[Path, str]) -> dict[str, Path]:
    """Find each method's page. A method with no section yet gets one in `pages`, on its family's page."""
    homes = {name: path for path in pages for name in re.findall(r"<!-- options of (\S+) -->", pages[path])}
    for name in [name for name in methods if name not in homes]:
        family = methods[name]["family"]
        homes[name] = next(homes[other] for other in homes if methods[other]["family"] == family)
        description = inspect.getdoc(inspect.getmodule(METHODS[name]))
        before, end, after = pages[homes[name]].rpartition("<!-- end -->\n")  # of the page's last method
        section = f"\n## {name}\n\n{description}\n\n<!-- options of {name} -->\n{end}"
        pages[homes[name]] = before + end + section + after
    return homes


def _methods(methods: dict[str, Any], homes: dict[str, Path]) -> Tables:
    """Each method's options, and the index of methods by family."""
    families: dict[str, list[tuple[str, ...]]] = {}
    for name, entry in methods.items():
        options = entry["options"]["properties"].items()
        rows = [
            (_code(key), _default(option["default"]), describe_values(option), option["description"])
            for key, option in options
        ]
        yield f"options of {name}", _table("Option | Default | Values | Meaning", rows)
        link = f"[`{name}`](methods/{homes[name].name}#{name})"
        more = [operation for operation in entry["operations"] if operation not in ("encode", "cluster")]
        needs = ["`--from`"] * entry["needs_source"] + ["labels"] * (entry["uses_labels"] == "always")
        row = (link, entry["summary"], ", ".join(entry["data"]), ", ".join(more), ", ".join(needs))
        families.setdefault(entry["family"], []).append(row)
    heading = "Method | What it is | Data | Also serves | Needs"
    yield (
        "methods",
        "\n\n".join(f"### {title}\n\n{_table(heading, rows)}" for title, rows in families.items()),
    )


def _operations() -> Tables:
    """Each operation's options and reply fields."""
    for name, operation in OPERATIONS.items():
        options = [(_code(key), field.description) for key, field in operation.options.model_fields.items()]
        fields = [
            (_code(key), f"With `{flag}`. {description}" if flag else description)
            for key, description, flag in operation.fields
        ]
        parts = (
            f"{operation.summary}.",
            _table("Option | Meaning", options),
            _table("Reply field | Meaning", fields),
        )
        yield f"operation {name}", "\n\n".join(parts)


def _commands() -> Tables:
    """Each command's usage and flags."""

    def flags(actions: Iterable[Action]) -> str:
        rows = [(_code(_usage(action)), (action.help or "") % vars(action)) for action in actions]
        return _table("Argument | Meaning", rows) if rows else ""

    def usage(action: Action) -> str:
        return f"[{_usage(action)}]" if action.nargs == "?" else _usage(action)

    index, parts = [], []
    for title, commands in GROUPS.items():
        index.append((title, ", ".join(f"[`{name}`](#{name})" for name in commands)))
        for name in commands:
            parser = build_parser(name)
            groups = {group.title: group._group_actions for group in parser._action_groups}
            own = [action for key in groups if key not in _SHARED_FLAGS for action in groups[key]]
            needed = [usage(action) for action in own if action.required or not action.option_strings]
            parts += [
                f"### {name}",
                f"`{' '.join([parser.prog, *needed])}`. {parser.description}",
                flags(action for action in own if action.dest not in ("help", "store")),
                *(f"It takes the {link} too." for key, link in _SHARED_FLAGS.items() if key in groups),
            ]
            if name == "train":
                yield "reading flags", flags(groups["reading"])
    yield "commands", "\n\n".join(filter(None, [_table("Purpose | Commands", index), *parts]))


def _usage(action: Action) -> str:
    value = "" if action.nargs == 0 else action.metavar or "|".join(action.choices or [action.dest.upper()])
    return f"{', '.join(action.option_strings)} {value}".strip()


def _python() -> Tables:
    """The signatures of the Python API."""

    def calls(*functions: Any) -> str:
        rows = []
        for function in functions:
            given = inspect.signature(function).parameters.values()
            plain = inspect.Signature(
                [each.replace(annotation=each.empty) for each in given if each.name != "self"]
            )
            rows.append(
                (_code(f"{function.__name__}{plain}"), (inspect.getdoc(function) or "").split("\n\n")[0])
            )
        return _table("Call | Does or returns", rows)

    public = [method for name, method in vars(Client).items() if not name.startswith("_")]
    yield "python operations", calls(*(getattr(Operations, name) for name in (*OPERATIONS, "write")))
    yield "python training", calls(training.train, training.restore)
    yield "python store", calls(Store, *(getattr(Store, name) for name in _STORE_METHODS))
    yield "python client", calls(Client, *public)
    yield "python encoder", calls(training.Encoder)


def _errors() -> Tables:
    """The error codes and their statuses."""
    kinds = [
        kind
        for kind in vars(errors).values()
        if isinstance(kind, type) and issubclass(kind, errors.LatentryError)
    ]
    rows = [
        (_code(kind.code), kind.http_status, _code(kind.grpc_status), _code(kind.__name__), kind.__doc__)
        for kind in sorted(kinds, key=lambda kind: kind.http_status)
        if kind is not errors.LatentryError
    ]
    rows.append(
        ("`internal`", 500, "`INTERNAL`", "`LatentryError`", "A fault in Latentry. The log has the details.")
    )
    yield "errors", _table("Code | HTTP | gRPC | Python | Meaning", rows)


def _grpc() -> Tables:
    """The calls and messages of the .proto file, with its comments."""
    with TemporaryDirectory() as folder:  # the stubs' own descriptors have no comments
        out = Path(folder, "descriptors")
        paths = [f"-I{ROOT / 'proto'}", f"-I{files('grpc_tools') / '_proto'}"]
        protoc.main(["protoc", *paths, "--include_source_info", f"-o{out}", "latentry.proto"])
        (file,) = FileDescriptorSet.FromString(out.read_bytes()).file
    # A comment's place is a path of field numbers and indexes in descriptor.proto.
    comments = {
        tuple(at.path): at.leading_comments + at.trailing_comments for at in file.source_code_info.location
    }

    def type_name(name: str, stream: bool = False) -> str:
        return "stream " * stream + name.rpartition(".")[2]

    def field_type(field: Any, maps: dict[str, Any]) -> str:
        name = type_name(field.type_name) or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
        if name in maps:
            return f"map<{', '.join(field_type(part, {}) for part in maps[name].field)}>"
        return (
            "repeated " * (field.label == field.LABEL_REPEATED) + "optional " * field.proto3_optional + name
        )

    calls = [
        (
            _code(call.name),
            type_name(call.input_type, call.client_streaming),
            type_name(call.output_type, call.server_streaming),
            comments[6, 0, 2, at],
        )
        for at, call in enumerate(file.service[0].method)
    ]
    yield "grpc calls", _table("Call | Takes | Returns | Notes", calls)

    rows = []
    for at, message in enumerate(file.message_type):
        maps = {entry.name: entry for entry in message.nested_type}
        rows.append((f"**{message.name}**", "", comments[4, at]))
        rows += [
            (_code(field.name), _code(field_type(field, maps)), comments[4, at, 2, place])
            for place, field in enumerate(message.field)
        ]
    for at, enum in enumerate(file.enum_type):
        rows.append((f"**{enum.name}**", "enum", comments[5, at]))
        rows += [
            (_code(value.name), value.number, comments[5, at, 2, place])
            for place, value in enumerate(enum.value)
        ]
    yield "grpc messages", _table("Message and its fields | Type | Notes", rows)


def _service() -> Tables:
    """The service's settings, routes and metrics."""
    flags = {action.dest: action.option_strings[-1] for action in build_parser("serve")._actions}
    settings = [
        (
            _code(flags.get(name)),
            _code(f"LATENTRY_{name.upper()}"),
            _default(field.default),
            field.description,
        )
        for name, field in Settings.model_fields.items()
    ]
    yield "settings", _table("Flag | Variable | Default | Meaning", settings)

    # A real service on an empty store says what it has, and shows which key each route asks for.
    keys, bearer = {"LATENTRY_API_KEY": "api", "LATENTRY_ADMIN_KEY": "admin"}, {"Authorization": "Bearer api"}
    with (
        TemporaryDirectory() as store,
        background_service(store, env=clean_environment(keys)) as service,
        httpx.Client(base_url=service.url, trust_env=False, timeout=60) as http,
    ):
        routes = []
        for path, verbs in http.get("/openapi.json").json()["paths"].items():
            for verb, route in verbs.items():
                without_key, with_key = (
                    http.request(verb, path, headers=each).status_code for each in ({}, bearer)
                )
                key = "None" if without_key != 401 else "Admin" if with_key == 403 else "API"
                routes.append((_code(f"{verb.upper()} {path}"), key, route["summary"]))
        text = http.get("/metrics", headers=bearer).text
    yield "routes", _table("Route | Key | Does", routes)
    metrics = [
        (_code(each.name + "_total" * (each.type == "counter")), each.type, each.documentation)
        for each in text_string_to_metric_families(text)
    ]
    yield "metrics", _table("Metric | Type | Meaning", metrics)


def _table(heading: str, rows: Iterable[Iterable[Any]]) -> str:
    """A Markdown table. The titles in `heading` are separated by `|`."""
    lines = [" | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in row) for row in rows]
    return "\n".join(
        [f"| {heading} |", "|---" * (heading.count("|") + 1) + "|", *(f"| {line} |" for line in lines)]
    )


def _code(text: str | None) -> str:
    return f"`{text}`" if text else ""


def _default(value: Any) -> str:
    if isinstance(value, int) and value and value % 2**20 == 0:
        return f"`{value}` ({value >> 20:,} MiB)"
    return "" if value in (None, []) else _code(str(value).lower())


if __name__ == "__main__":
    for path, text in generate().items():
        path.write_text(text, encoding="utf-8")
