"""`latentry quantize`."""

from argparse import ArgumentParser, Namespace

from ...models.extras import require_extra
from ...models.store import Store
from ..display import command_line, print_json, print_table
from ..flags import add_json, add_model


def configure(_: str, parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "--max-error",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="Refuse if a field is further off than this share of its spread. (default: %(default)s)",
    )
    add_json(parser)
    parser.set_defaults(run=_quantize)


def _quantize(arguments: Namespace) -> None:
    require_extra("train", "Quantizing")
    from ...training.export.quantize import quantize

    made = quantize(Store(arguments.store), arguments.model, arguments.max_error)
    report = made.metrics["int8"]
    if arguments.json:
        print_json(
            {"name": made.name, "version": made.version, "promoted": False, "source": made.source, **report}
        )
        return
    print(f"Stored {made.reference}: {made.source} in int8. On held-out rows, it is off by")
    print_table(
        [(*name.split("_", 1), f"{error:.2%}") for name, error in report["errors"].items()], indent="  "
    )
    print(f"It encodes a batch at {report['speedup']:.2f} times the speed, on one core of this machine.")
    print(f"To serve it: {command_line('promote', made.reference, store=arguments.store)}")
