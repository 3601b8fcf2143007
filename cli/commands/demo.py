"""`latentry demo`: from a raw file to a served model, on the wine data that scikit-learn ships."""

import csv
import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...api.errors import LatentryError
from ...api.extras import require_extra
from ...models.recipe import Recipe
from ...models.store import Store
from ..background import background_service, clean_environment
from ..display import command_line, print_table
from .train import print_outcome, train

_NAME = "demo-wine"
_SHOWN_COLUMNS = ("alcohol", "flavanoids", "color_intensity", "hue", "proline")

Row = dict[str, Any]


def configure(parser: ArgumentParser) -> None:
    """Set up `latentry demo`."""
    parser.set_defaults(run=_demo)


def _demo(arguments: Namespace) -> None:
    require_extra("train", "The demo")
    wines = _load_wines()
    print(f"{len(wines)} Italian wines and their chemistry (the UCI Wine data, by Forina and others).")
    _print_heading(f"latentry train wine.csv --name {_NAME} --label cultivar")
    with TemporaryDirectory() as folder:
        path = Path(folder, "wine.csv")
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(wines[0]))
            writer.writeheader()
            writer.writerows(wines)
        recipe = Recipe(label=["cultivar"], fresh=True, promote="always")
        print_outcome(train(str(path), _NAME, recipe, Store(arguments.store)))

    _print_heading("latentry serve")
    with (
        background_service(arguments.store, env=clean_environment()) as service,
        closing(service.connect()) as connection,
    ):
        print(f"  REST at {service.url}, gRPC at {service.grpc_address}")
        _call_every_operation(connection, wines)

    print(f"\nThe service has stopped; the model stays in {arguments.store}. To go on:")
    print(f"  {command_line('serve', store=arguments.store)}")
    print(f"  curl 'localhost:8000/generate?model={_NAME}' --json '{{\"count\": 2}}'")


def _load_wines() -> list[Row]:
    from sklearn.datasets import load_wine

    wine: Any = load_wine()
    return [
        dict(zip(wine.feature_names, cells, strict=True)) | {"cultivar": "ABC"[cultivar]}
        for cells, cultivar in zip(wine.data.tolist(), wine.target, strict=True)
    ]


def _call_every_operation(connection: HTTPConnection, wines: list[Row]) -> None:
    post, wine = partial(_post, connection), wines[0]

    print_table(post("encode", "three wines as codes", inputs=wines[:3])["codes"], indent="  ")

    reply = post("cluster", "the groups it found, beside the cultivars it never saw", inputs=wines)
    clusters = reply["clusters"]
    counts = Counter(zip(clusters, (row["cultivar"] for row in wines), strict=True))
    lines = [
        (f"cluster {number}", *(counts[number, name] for name in "ABC")) for number in sorted(set(clusters))
    ]
    print_table([("", *"ABC"), *lines], indent="  ")

    typo = wine | {"alcohol": wine["alcohol"] * 10}
    reply = post("score", "a wine, and the same with a typing error", inputs=[wine, typo], explain=True)
    worst = [reasons[0]["column"] for reasons in reply["reasons"]]
    lines = zip((wine["alcohol"], typo["alcohol"]), reply["anomaly_scores"], worst, strict=True)
    print_table([("alcohol", "anomaly score", "worst cell"), *lines], indent="  ")

    reply = post("reconstruct", "a wine, rebuilt from its code", inputs=[wine])
    _print_wines({"sent": wine, "rebuilt": reply["outputs"][0]})

    incomplete = wine | {"flavanoids": None, "proline": None}
    reply = post("denoise", "two cells hidden, and filled", inputs=[incomplete])
    _print_wines({"sent": incomplete, "filled": reply["outputs"][0], "true": wine})

    generated = post("generate", "wines that do not exist", count=3, seed=1)["outputs"]
    _print_wines({f"new {number}": row for number, row in enumerate(generated, 1)})


def _post(connection: HTTPConnection, operation: str, what: str, **body: Any) -> Any:
    _print_heading(f"POST /{operation}: {what}")
    connection.request(
        "POST", f"/{operation}?model={_NAME}", json.dumps(body), {"Content-Type": "application/json"}
    )
    reply = json.load(connection.getresponse())
    if "error" in reply:
        raise LatentryError(reply["error"])
    return reply


def _print_wines(rows: dict[str, Row]) -> None:
    lines = [(title, *(row[column] for column in _SHOWN_COLUMNS)) for title, row in rows.items()]
    print_table([("", *_SHOWN_COLUMNS), *lines], indent="  ")


def _print_heading(text: str) -> None:
    print(f"\n> {text}", flush=True)
