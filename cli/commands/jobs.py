"""`latentry jobs`. It reads the store's records, so it needs no running service."""

import time
from argparse import ArgumentParser, Namespace
from typing import Any

from ...api.errors import InvalidOption, TrainingFailed
from ...models.store import Store
from ...models.store.job import Job, JobStatus
from ..display import format_time, print_json, print_table, warn
from ..flags import add_json

_HEADER = ("ID", "MODEL", "STATUS", "PROGRESS", "VERSION", "SUBMITTED", "OUTCOME")
_POLL_SECONDS = 0.25


def configure(parser: ArgumentParser) -> None:
    """Set up `latentry jobs`."""
    parser.add_argument("id", metavar="ID", nargs="?", help="One job. Without it, the newest are listed.")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--cancel", action="store_true", help="Cancel the job.")
    action.add_argument(
        "--follow", action="store_true", help="Show progress until the job ends, and fail if it fails."
    )
    parser.add_argument(
        "--limit", metavar="N", type=int, default=50, help="How many to list; 0 for all. (default: 50)"
    )
    add_json(parser)
    parser.set_defaults(run=lambda arguments: _list(arguments) if arguments.id is None else _show(arguments))


def _list(arguments: Namespace) -> None:
    if arguments.cancel or arguments.follow:
        raise InvalidOption("Name the job, as in `latentry jobs ID --follow`; `latentry jobs` lists them.")
    if arguments.limit < 0:
        raise InvalidOption(f"The limit cannot be {arguments.limit}; give a number of jobs, or 0 for all.")
    page = Store(arguments.store).jobs.page(arguments.limit or None)
    if arguments.json:
        print_json(page.model_dump(mode="json"))
    elif page.jobs:
        print_table([_HEADER, *map(_job_row, page.jobs)])
    else:
        print(f"There are no jobs in {arguments.store}.")
    if page.next:
        warn(f"These are the newest {len(page.jobs):,}; pass --limit 0 for all.")


def _show(arguments: Namespace) -> None:
    job = Store(arguments.store).jobs.job(arguments.id)
    status = job.cancel() if arguments.cancel else _follow(job) if arguments.follow else job.status()
    if arguments.json:
        print_json(status.model_dump(mode="json"))
    else:
        print_table([_HEADER, _job_row(status)])
    if arguments.follow and status.status != "succeeded":
        raise TrainingFailed(status.error or "The job was cancelled.")


def _follow(job: Job) -> JobStatus:
    from tqdm import tqdm

    with tqdm(
        total=1, leave=False, disable=None, bar_format="{desc:<10}{percentage:3.0f}%|{bar:30}| {elapsed}"
    ) as bar:
        while not (status := job.status()).finished:
            bar.n = status.progress
            bar.set_description_str(status.stage or status.status)
            time.sleep(_POLL_SECONDS)
    return status


def _job_row(job: JobStatus) -> tuple[Any, ...]:
    return (
        job.id,
        job.model,
        job.status,
        f"{job.progress:.0%}",
        job.version,
        format_time(job.created.isoformat()),
        job.error or job.reason or job.stage,
    )
