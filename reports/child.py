"""The child process that makes a report for the service, which starts it by this module's name."""

from ..api.errors import LatentryError
from ..jobs.watchdog import ParentWatchdog
from ..models.store import Store
from .report import make_report

if __name__ == "__main__":
    parent = ParentWatchdog()
    try:
        store = Store(parent.arguments["store"])
        parent.send(page=make_report(store, store.load(parent.arguments["model"], device="cpu").engine))
    except LatentryError as error:
        parent.send(**error.as_dict())
