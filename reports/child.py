"""The child process that makes a report for the service, which starts it by this module's name."""

from ..api.errors import LatentryError
from ..jobs.watchdog import ParentWatchdog
from ..models.store import Store
from .report import report

if __name__ == "__main__":
    parent = ParentWatchdog()
    try:
        store = Store(parent.order["store"])
        parent.tell(page=report(store, store.load(parent.order["model"], device="cpu").engine))
    except LatentryError as error:
        parent.tell(**error.as_dict())
