"""Retrains MODEL on the file at DATA_URL, by a job at SERVICE_URL. Fails unless the new version is promoted.

RUN names this run of the schedule, so that a pod which starts again follows the same job.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

_TIMEOUT = 600  # seconds, in which the service must have read the upload


def call(path: str, body: Any = None, headers: dict[str, str] | None = None) -> dict[str, Any]:
    """Send one request to the service, and return its JSON reply. Exits on an error status."""
    authorization = {"Authorization": f"Bearer {os.environ['LATENTRY_ADMIN_KEY']}"}
    request = Request(os.environ["SERVICE_URL"] + path, body, authorization | (headers or {}))
    try:
        with urlopen(request, timeout=_TIMEOUT) as reply:
            return json.load(reply)
    except HTTPError as error:
        sys.exit(f"{path} answered {error.code}: {error.read().decode()}")


def download() -> Iterator[bytes]:
    """Stream the file, and check its size: urllib ends a broken download as if it were whole."""
    with urlopen(os.environ["DATA_URL"], timeout=_TIMEOUT) as data:
        size = 0
        while chunk := data.read(2**20):
            size += len(chunk)
            yield chunk
        if size != int(data.headers.get("Content-Length", size)):
            sys.exit(f"DATA_URL broke off after {size:,} bytes.")


def main() -> None:
    """Upload the file, submit the job, and wait for it to end."""
    dataset = call("/datasets", download())["id"]
    request = json.dumps({"model": os.environ["MODEL"], "dataset": dataset}).encode()
    job = call("/jobs", request, {"Idempotency-Key": f"{os.environ['RUN']}/{dataset}"})
    while not job["finished"]:
        time.sleep(2)
        job = call(f"/jobs/{job['id']}")
    print(json.dumps(job))
    sys.exit(0 if job["promoted"] else 1)


if __name__ == "__main__":
    main()
