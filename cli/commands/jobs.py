"""`latentry jobs`. It reads the store's records, so it needs no running service."""

import time
from argparse import ArgumentParser, Namespace
from typing import Any

from tqdm import tqdm

from ...api.errors import InvalidOption, TrainingFailed
from ...models.jobs import Job, JobStatus, Ledger
from ...models.store import Store
from ..display import print_json, print_table

_POLL_SECONDS = 0.25


def configure(_: str, parser: ArgumentParser) -> None:
    parser.add_argument(
        "id", metavar="ID", nargs="?", help="One job. Without it, all are listed, newest first."
    )
    parser.add_argument("--cancel", action="store_true", help="Cancel the job.")
    parser.add_argument(
        "--follow", action="store_true", help="Show progress until the job ends; fail if it does."
    )
    parser.add_argument("--json", action="store_true", help="Print JSON.")
    parser.set_defaults(run=_jobs)


def _jobs(arguments: Namespace) -> None:
    ledger = Ledger(Store(arguments.store))
    if arguments.id is None:
        if arguments.cancel or arguments.follow:
            raise InvalidOption(
                "Name the job, as in `latentry jobs ID --follow`; `latentry jobs` lists them."
            )
        statuses = ledger.statuses()
    else:
        job = ledger.job(arguments.id)
        statuses = [
            job.cancel() if arguments.cancel else _followed(job) if arguments.follow else job.status()
        ]

    if arguments.json:
        documents = [status.model_dump(mode="json") for status in statuses]
        print_json(documents[0] if arguments.id else {"jobs": documents})
    elif statuses:
        print_table([("ID", "MODEL", "STATUS", "PROGRESS", "VERSION", "OUTCOME"), *map(_line, statuses)])
    else:
        print(f"There are no jobs in {arguments.store}.")
    if arguments.follow and not arguments.cancel and statuses[0].status != "succeeded":
        raise TrainingFailed(statuses[0].error or "The job was cancelled.")


def _followed(job: Job) -> JobStatus:
    with tqdm(
        total=1, leave=False, disable=None, bar_format="{desc:<10}{percentage:3.0f}%|{bar:30}| {elapsed}"
    ) as bar:
        while not (status := job.status()).finished:
            bar.n = status.progress
            bar.set_description_str(status.stage or status.status)
            time.sleep(_POLL_SECONDS)
    return status


def _line(job: JobStatus) -> tuple[Any, ...]:
    return (
        job.id,
        job.model,
        job.status,
        f"{job.progress:.0%}",
        job.version,
        job.error or job.reason or job.stage,
    )
