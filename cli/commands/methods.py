"""`latentry methods`."""

from argparse import ArgumentParser, Namespace

from ...models.catalogue import catalogue, check_method, describe_values
from ..display import print_json, print_table, shown


def configure(_: str, parser: ArgumentParser) -> None:
    parser.add_argument("method", metavar="METHOD", nargs="?", help="Show this method's options.")
    parser.add_argument("--json", action="store_true", help="Print JSON, with the options as JSON Schema.")
    parser.set_defaults(run=_methods)


def _methods(arguments: Namespace) -> None:
    methods, name = catalogue()["methods"], arguments.method
    if name is not None:
        check_method(name, {})
    if arguments.json:
        print_json(catalogue() if name is None else methods[name])
    elif name is None:
        default = catalogue()["default"]
        print_table(
            (f"{key} (default)" if key == default else key, entry["summary"])
            for key, entry in methods.items()
        )
    else:
        print(f"{methods[name]['summary']}\nOperations: {shown(methods[name]['operations'])}\n\nOptions:")
        for option, schema in methods[name]["options"]["properties"].items():
            default = "" if schema.get("default") is None else f"; default {shown(schema['default'])}"
            print(f"  {option}: {describe_values(schema)}{default}\n      {schema.get('description', '')}")
