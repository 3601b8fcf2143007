"""The child process that makes a report or a map for the service, which starts it by this module's name."""

from ..api.errors import LatentryError
from ..jobs.watchdog import ParentWatchdog
from ..models.store import Store
from .map import make_map


def _make_page(store: Store, model: str, kind: str) -> str:
    engine = store.load(model, device="cpu").engine
    if kind == "map":
        return make_map(store, engine).model_dump_json()
    from .report import make_report  # which imports matplotlib, and a map need not wait for that

    return make_report(store, engine)


if __name__ == "__main__":
    parent = ParentWatchdog()
    try:
        arguments = parent.arguments
        parent.send(page=_make_page(Store(arguments["store"]), arguments["model"], arguments["kind"]))
    except LatentryError as error:
        parent.send(**error.as_dict())
