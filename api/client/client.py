"""`Client`: a service's models, data sets and jobs, over REST."""

import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from math import inf
from typing import IO, Any, Self

from ..errors import TrainingFailed
from ..names import Reference, validate_name
from ..reply import Reply
from ..serialisation import dumps
from .calls import progress_bar
from .connection import Connection
from .payloads import as_file, name_header
from .remote import RemoteModel

RecordOrId = str | Mapping[str, Any]
"""A data set or a job: its id, or what an earlier call returned for it."""

_FIRST_POLL, _LONGEST_POLL = 0.05, 1.0  # seconds


class Client:
    """`Client(url).model(name)` stands in for `Store(url).load(name)`. Safe to share between threads.

    With neither key, they come from LATENTRY_API_KEY and LATENTRY_ADMIN_KEY. `timeout` is in seconds, for
    each request. `max_request_bytes` bounds a chunk of a large input, as the service's own limit does; lower
    it for a stricter proxy. `headers` go with every request. Without `trust_env`, the environment's proxies
    are ignored. Other keywords, such as `ca_certs` and `cert_file`, go to `urllib3.PoolManager`.
    """

    def __init__(
        self,
        url: str = "http://localhost:8000",
        key: str | None = None,
        *,
        admin_key: str | None = None,
        timeout: float = 300,
        retries: int = 4,
        max_request_bytes: int = 8 * 2**20,
        headers: Mapping[str, str] | None = None,
        trust_env: bool = True,
        **options: Any,
    ) -> None:
        self._connection = Connection(
            url, key, admin_key, timeout, retries, headers or {}, trust_env, **options
        )
        self._max_request_bytes = max_request_bytes

    def __repr__(self) -> str:
        return f"Client({self._connection.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Leaving a `with` block does this too."""
        self._connection.pool.close()

    # Models

    def model(self, model: str) -> RemoteModel:
        """Get a model by `name` or `name@3`. This and its operations need only the operation key."""
        return RemoteModel(self._connection, model, self._max_request_bytes)

    def models(self) -> list[Reply]:
        """List the models."""
        return list(map(Reply, self._request("GET", "models").models))

    def describe(self, model: str) -> Reply:
        """Get a version's schema, options and metrics, and the model's `versions`."""
        return self._request("GET", _model_path(model))

    def promote(self, name: str, version: int) -> Reply:
        """Serve `version` under `name`."""
        path = f"models/{validate_name(name)}/promote"
        return self._request("POST", path, body=lambda: dumps({"version": version}), idempotent=False)

    def rollback(self, name: str, from_version: int | None = None) -> Reply:
        """Go back to the version that was promoted before; with `from_version`, only from that one."""
        path, fields = f"models/{validate_name(name)}/rollback", {"from_version": from_version}
        return self._request("POST", path, body=lambda: dumps(fields), idempotent=False)

    def delete(self, name: str) -> None:
        """Erase every version, and cancel the name's jobs."""
        self._request("DELETE", f"models/{validate_name(name)}", idempotent=False)

    def clusters(self, model: str) -> Reply:
        """Describe a model's `clusters`: each one's share, name, traits and rates of the labels."""
        return self._request("GET", f"{_model_path(model)}/clusters")

    def drift(self, model: str) -> Reply:
        """Compare recent traffic with the training data."""
        return self._request("GET", f"{_model_path(model)}/drift")

    def report(self, model: str) -> str:
        """Get a model's report, as one self-contained HTML page."""
        return self._connection.send("GET", f"{_model_path(model)}/report").decode()

    def methods(self) -> Reply:
        """List the methods, with their options as JSON Schema."""
        return self._request("GET", "methods")

    # Data sets and jobs

    def upload(self, data: Any) -> Reply:
        """Upload a path, a frame, an array or rows to train on. The reply has its `id` and `schema`."""
        with as_file(data) as file:
            headers = {"content-length": str(file.seek(0, os.SEEK_END))} | name_header(data)
            # It is safe to retry, since a data set's id is the digest of its content.
            return self._request("POST", "datasets", headers=headers, body=lambda: _rewind(file))

    def submit(
        self, name: str, dataset: RecordOrId, *, idempotency_key: str | None = None, **settings: Any
    ) -> Reply:
        """Queue a job that trains `name`'s next version. `settings` are the fields of `POST /jobs`.

        For example: client.submit("customers", client.upload(frame), method="vae", options={"latent": 8})
        """
        job = dumps({"model": name, "dataset": _record_id(dataset, "data set"), **settings})
        headers = {"idempotency-key": idempotency_key or uuid.uuid4().hex}
        return self._request("POST", "jobs", body=lambda: job, headers=headers)

    def job(self, job: RecordOrId) -> Reply:
        """Get a job's `status` and `progress`, and its outcome once it has one."""
        return self._request("GET", f"jobs/{_record_id(job, 'job')}")

    def jobs(self) -> Iterator[Reply]:
        """List the jobs, newest first. They are fetched a page at a time."""
        page = self._request("GET", "jobs")
        yield from map(Reply, page.jobs)
        while page.next:
            page = self._request("GET", "jobs", params={"before": page.next})
            yield from map(Reply, page.jobs)

    def wait(self, job: RecordOrId, timeout: float | None = None) -> Reply:
        """Wait until a job succeeds or is cancelled, and return it. A failed one raises `TrainingFailed`.

        After `timeout` seconds this raises `TimeoutError`, and the job goes on.
        """
        deadline, pause = time.monotonic() + (inf if timeout is None else timeout), _FIRST_POLL
        with progress_bar(total=1.0, bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}") as bar:
            while (status := self.job(job)).status in ("queued", "running"):
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(
                        f"The job {status.id} is still {status.status}; wait again, or cancel it."
                    )
                bar.set_description_str(status.stage or status.status, refresh=False)
                bar.update(status.progress - bar.n)
                time.sleep(min(pause, left))
                pause = min(2 * pause, _LONGEST_POLL)
        if status.status == "failed":
            raise TrainingFailed(status.error)
        return status

    def cancel(self, job: RecordOrId) -> Reply:
        """Stop a job that is queued or running."""
        return self._request("DELETE", f"jobs/{_record_id(job, 'job')}")

    def _request(self, method: str, path: str, **request: Any) -> Reply:
        return Reply(json.loads(self._connection.send(method, path, **request)))


def _model_path(model: str) -> str:
    return f"models/{Reference.parse(model)}"


def _record_id(record: RecordOrId, noun: str) -> str:
    return validate_name(record if isinstance(record, str) else record["id"], f"{noun} id")


def _rewind(file: IO[bytes]) -> IO[bytes]:
    file.seek(0)
    return file
