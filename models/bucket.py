"""Clients for an S3 bucket that give up soon, and words for their failures that hold no credential."""

import os
import re
from datetime import timedelta
from urllib.parse import urlsplit

from obstore.store import S3Store

from ..api.errors import InvalidOption

RECORD_PATIENCE = timedelta(seconds=2.5)
"""How long the server may be silent. By its own defaults, obstore would hold a caller for three minutes."""

UPLOAD_PATIENCE = timedelta(minutes=2)
"""The same for a file, or a 5 MiB part of one: the server is silent until all of it has arrived."""

_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_URL = re.compile(r"s3://[\w.-]+(/[^@?#]*)?")


def connect(url: str, patience: timedelta) -> S3Store:
    """A client that takes its endpoint, region and keys from the `AWS_*` variables."""
    if not _URL.fullmatch(url):
        raise InvalidOption(
            "The store's URL cannot be read; write s3://BUCKET[/PREFIX], with the keys in "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    for variable in _KEYS:
        if re.search(r"[^!-~]", os.environ.get(variable, "")):  # obstore would panic
            raise InvalidOption(f"{variable} holds a line break or another stray character; remove it.")
    return S3Store.from_url(
        url,
        client_options={
            "allow_http": _endpoint_is_plain_http(),
            "connect_timeout": RECORD_PATIENCE,
            "read_timeout": patience,
            "timeout": timedelta(hours=1),  # a long download may go on for as long as it moves
        },
        retry_config={"max_retries": 3, "retry_timeout": 1.2 * patience},
    )


def cause_of(error: Exception) -> str:
    """A few words on a failure. S3's own reply is never quoted, as it can echo the key and the token."""
    text = str(error)
    if found := re.search(r"<Code>(\w+)</Code>", text) or re.search(r"status code: (\d{3}[\w ]*)", text):
        return f"the server answered {found[1].strip()}"
    if re.search(r"/latest/(api/token|meta-data)", text):
        return "no keys were found, in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or from the machine's role"
    if re.search(r"time[ d]*out", text, re.IGNORECASE):
        return "the server did not answer in time"
    return "the server could not be reached" if "HTTP error" in text else "the server's reply made no sense"


def _endpoint_is_plain_http() -> bool:
    variable = next((name for name in _ENDPOINTS if name in os.environ), None)
    if variable is None:
        return False
    if not re.fullmatch(r"https?://[^\s@/]+(/\S*)?", os.environ[variable]):
        raise InvalidOption(f"{variable} cannot be read; write https://HOST[:PORT], with no keys in it.")
    return urlsplit(os.environ[variable]).scheme == "http"
