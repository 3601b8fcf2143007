"""Keys, retries, versions and management, through a proxy on loopback that can fail on cue."""

import gc
import io
import json
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from latentry.api import Client
from latentry.api.client.calls import progress_bar
from latentry.api.client.payloads import as_file
from latentry.api.errors import (
    BrokenBundle,
    Forbidden,
    InvalidOption,
    LatentryError,
    NotFound,
    TrainingFailed,
    Unauthenticated,
    Unavailable,
    UnsupportedOperation,
    error_from,
)
from latentry.api.layout import FILE_CHUNK
from latentry.data.files.source import Source
from latentry.data.readers.training_set import load_dataset
from latentry.training import train
from support import samples
from support.stores import republish

ROWS = samples.readings(130)


@pytest.fixture
def proxy(service):
    """A proxy that relays requests under /prefix. The next of its `faults`, if any, replaces the reply."""
    state = SimpleNamespace(seen=[], faults=[], after=lambda: None)

    class Handler(BaseHTTPRequestHandler):
        """Records and relays one request."""

        def relay(self):
            """Handle a request of any method."""
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            path = self.path.removeprefix("/prefix")
            state.seen.append(
                SimpleNamespace(path=path, headers=self.headers, body=body, at=time.monotonic())
            )
            reply = service.http.request(self.command, path, headers=dict(self.headers), content=body)
            state.after()
            fault = state.faults.pop(0) if state.faults else None
            if fault == "hang up":
                return
            status, headers, content = fault or (reply.status_code, {}, reply.content)
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        state.url = f"http://127.0.0.1:{server.server_port}/prefix"
        with Client(state.url, "operator", admin_key="admin", retries=2) as state.client:
            yield state
        server.shutdown()


@pytest.fixture
def two_versions(store, request):
    """The name of a model whose first version has codes of 2, and whose second has codes of 3."""
    name = request.node.name[-60:].lstrip("_")
    for version in (1, 2):
        republish(store, f"readings@{version}", name=name)
    store.promote(name, 1)
    return name


def test_a_call_keeps_its_version_through_a_promotion_and_the_next_call_follows(proxy, admin, two_versions):
    model = proxy.client.model(two_versions)
    proxy.after = lambda: len(proxy.seen) == 2 and admin.promote(two_versions, 2)
    assert model.encode(ROWS).shape == (130, 2)
    assert (model.encode(ROWS).shape, model.version) == ((130, 3), 2)
    assert proxy.client.model(f"{two_versions}@1").encode(ROWS).shape == (130, 2)


def test_a_text_file_is_answered_by_the_version_that_read_its_sample(proxy, admin, two_versions, tmp_path):
    np.savetxt(tmp_path / "a.csv", ROWS, delimiter=",")
    model = proxy.client.model(two_versions)
    proxy.after = lambda: len(proxy.seen) == 2 and admin.promote(two_versions, 2)
    with pytest.warns(UserWarning, match="go by position"):
        assert model.encode(tmp_path / "a.csv").shape == (130, 2)


def test_a_file_chunk_needs_a_reading_that_fits_together(service):
    key = {"authorization": "Bearer operator"}
    layout = service.http.post("/layout?model=readings", content="1,5,2,8,3\n2,6,1,9,4", headers=key).json()
    reading = json.loads(layout["reading"])

    def status(reading, lines="1,5,2,8,3", model="readings"):
        """The HTTP status for a chunk with this reading."""
        headers, body = key | {"content-type": FILE_CHUNK}, f"{json.dumps(reading)}\n{lines}"
        return service.http.post(f"/encode?model={model}", content=body, headers=headers).status_code

    assert status(reading) == 200
    assert (status(reading, ""), status(reading, model="digits"), status([])) == (400, 422, 400)
    for change in ({"value_columns": [5]}, {"rows": [["a"]]}, {"names": ["a"] * 5}):
        assert status(reading | {"header": reading["header"] | change}) == 400
    assert status(reading | {"separator": '"'}) == 400


def test_a_new_version_that_takes_other_columns_is_noticed(client, admin, store, two_versions):
    model = client.model(two_versions)
    admin.promote(two_versions, republish(store, "customers", name=two_versions).version)
    assert model.cluster(samples.customers(100).assign(**dict.fromkeys(model.layout.columns, 0))).version == 3


def test_a_frame_of_numbers_is_not_read_in_the_order_of_a_version_that_is_gone(
    proxy, admin, store, two_versions
):
    frame = pd.DataFrame(ROWS[:40], columns=range(1, 6)).add_prefix("column_")
    model = proxy.client.model(two_versions)
    newer = train(
        frame.iloc[:, ::-1], name=two_versions, method="pca", store=store, fresh=True, promote="never"
    )
    admin.promote(two_versions, newer.version)
    pd.testing.assert_frame_equal(model.encode(frame), store.load(two_versions).encode(frame), atol=1e-4)
    assert proxy.seen[-1].headers["content-type"] == model.layout.matrix_type


def test_only_the_models_columns_travel_and_in_chunks_of_the_size_asked_for(proxy):
    with Client(proxy.url, "operator", max_request_bytes=2000) as client:
        frame = samples.customers(60)
        assert client.model("customers").cluster(frame, keep="id").id == list(frame.id)
    assert all(len(request.body) <= 2000 and b"c-0-" not in request.body for request in proxy.seen)


def test_an_operation_is_tried_again_after_the_pause_that_is_asked_for(proxy, store):
    model = proxy.client.model("readings")
    proxy.faults += [(429, {"Retry-After": "1"}, b"<html>"), "hang up"]
    np.testing.assert_allclose(model.encode(ROWS[:3]), store.load("readings").encode(ROWS[:3]))
    assert len(proxy.seen) == 4 and proxy.seen[2].at - proxy.seen[1].at >= 1


@pytest.mark.parametrize(
    ("fault", "error", "attempts"),
    [
        ((502, {}, b""), Unavailable, 3),
        ((503, {}, b'{"error": "Damaged.", "code": "broken_bundle"}'), BrokenBundle, 1),
        ((404, {}, b"[]"), NotFound, 1),
    ],
)
def test_only_transient_failures_are_retried_and_not_for_ever(proxy, fault, error, attempts):
    proxy.faults += [fault] * 9
    with pytest.raises(error):
        proxy.client.models()
    assert len(proxy.seen) == attempts


def test_a_rollback_whose_reply_is_lost_is_not_repeated(proxy, admin, store, two_versions):
    admin.promote(two_versions, 2)
    admin.promote(two_versions, republish(store, f"{two_versions}@2").version)
    proxy.faults.append("hang up")
    with pytest.raises(Unavailable):
        proxy.client.rollback(two_versions)
    assert admin.describe(two_versions).version == 2


def test_a_service_that_is_away_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with Client(url, retries=0) as client, pytest.raises(Unavailable, match=url):
            client.model("readings")


def test_the_environments_proxy_is_used_unless_the_host_is_exempt(proxy, service, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//ann:p%40ss@"))
    for exempt, trust_env in (("127.0.0.1", True), ("", False), ("", True)):
        monkeypatch.setenv("no_proxy", exempt)
        monkeypatch.setenv("NO_PROXY", exempt)
        with Client(service.url, "operator", headers={"X-Team": "a"}, trust_env=trust_env) as client:
            client.model("readings")
    (request,) = proxy.seen
    assert request.path == f"{service.url}/layout?model=readings" and request.headers["x-team"] == "a"
    assert request.headers["proxy-authorization"] == "Basic YW5uOnBAc3M="


def test_a_model_outlives_its_client_and_leaves_no_socket_open(service):
    model = Client(service.url, "operator").model("readings")
    assert len(model.encode(ROWS)) == len(ROWS)
    del model
    gc.collect()  # an open socket would warn here, and warnings are errors


def test_each_code_is_its_own_exception():
    for kind in (LatentryError, InvalidOption, UnsupportedOperation, TrainingFailed):
        assert type(error_from("Why.", kind.http_status, kind.code)) is kind


def test_the_services_errors_are_typed(client):
    with pytest.raises(NotFound, match="did you mean 'readings'"):
        client.model("reading")
    with pytest.raises(UnsupportedOperation):
        client.model("readings").predict(ROWS)
    with pytest.raises(Forbidden):
        client.models()
    with pytest.raises(InvalidOption):
        client.describe("../jobs")


def test_keys_come_from_the_arguments_or_else_the_environment(service, monkeypatch):
    monkeypatch.setenv("LATENTRY_API_KEY", "operator")
    monkeypatch.setenv("LATENTRY_ADMIN_KEY", "admin\n")
    with Client(service.url) as client:
        assert client.model("readings").version == 1 and client.models()
    with Client(service.url, "wrong") as client, pytest.raises(Unauthenticated):
        client.model("readings")
    with pytest.raises(InvalidOption) as refusal:
        Client(service.url, "sec\nret")
    assert "ret" not in str(refusal.value)


def test_models_are_listed_switched_watched_and_deleted(admin, two_versions):
    assert two_versions in [model.name for model in admin.models()] and "pca" in admin.methods().methods
    assert (admin.promote(two_versions, 2).version, admin.rollback(two_versions).version) == (2, 1)
    admin.model(two_versions).encode(ROWS)
    assert admin.drift(two_versions).rows == 130
    admin.delete(two_versions)
    with pytest.raises(NotFound):
        admin.describe(two_versions)


def test_a_report_is_a_page(admin):
    assert "<html" in admin.report("readings@2")


def test_a_job_is_made_once_though_its_reply_is_lost_and_can_be_waited_for_or_cancelled(proxy):
    client = proxy.client
    proxy.faults += ["hang up", None, "hang up"]
    dataset = client.upload(samples.customers(100))
    job = client.submit("fresh", dataset, method="pca", options={"latent": 2})
    second = client.submit("fresh", dataset.id, method="pca")
    assert dataset.rows == 100 and [each.id for each in client.jobs()] == [second.id, job.id]
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0)
    assert client.cancel(second).status == client.wait(second.id).status == "cancelled"
    assert client.wait(job).version == 1
    assert client.model("fresh").encode(samples.customers(3)).shape == (3, 2)


def test_a_failed_job_raises_its_error(proxy):
    proxy.faults.append((200, {}, b'{"status": "failed", "error": "The fit diverged."}'))
    with pytest.raises(TrainingFailed, match="diverged"):
        proxy.client.wait("any")


def test_arrays_rows_files_and_folders_become_a_file_that_training_reads(tmp_path):
    for at, pixels in enumerate(samples.digits(12)):
        Image.fromarray(pixels).save(tmp_path / f"{at}.png")
    samples.customers(30).to_csv(tmp_path / "a.csv")
    given = (ROWS, samples.records(samples.customers(20)), tmp_path / "a.csv", tmp_path)
    for data, rows in zip(given, (130, 20, 30, 12), strict=True):
        with as_file(data) as file:
            file.seek(0)
            assert len(load_dataset(Source("the upload", file.read())).values) == rows


@pytest.mark.parametrize(
    ("terminal", "seconds", "shown"), [(True, 2, True), (True, 0, False), (False, 2, False)]
)
def test_the_bar_shows_only_on_a_terminal_and_after_a_wait(terminal, seconds, shown):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda _: terminal})()
    with progress_bar(total=2, file=screen, mininterval=0) as bar:
        bar._time = lambda: time.time() + seconds
        bar.update()
    assert ("50%" in screen.getvalue()) == shown


ONLY_THE_CLIENTS_PACKAGES = """
import sys

NEEDED = {"latentry", "numpy", "orjson", "tqdm", "urllib3", "pyarrow", "fastexcel", "chardet", "PIL"}
NEEDED |= {"pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"}


class Uninstalled:
    def find_spec(self, name, path, target=None):
        is_private = name.startswith("_") or name.endswith("__mypyc")
        if path is None and not is_private and name not in NEEDED | sys.stdlib_module_names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


sys.meta_path.insert(0, Uninstalled())

from pathlib import Path

from PIL import Image
from pyarrow import parquet

from latentry.api import Client

folder = Path(sys.argv[2])
table = parquet.read_table(folder / "a.parquet")
with Client(sys.argv[1], admin_key="admin") as client:
    for inputs in (table, table.to_pylist(), *folder.glob("a.*")):
        assert len(client.model("customers").reconstruct(inputs).errors) == len(table)
    for inputs in (folder / "album", [folder / "album/0.png"], Image.open(folder / "album/0.png")):
        assert len(client.model("digits").encode(inputs)) == 1
    assert len(client.model("readings").generate(3, form="arrow").outputs) == 3
    assert client.upload(table).rows == len(table) and client.describe("digits").version == 1
"""


def test_the_client_needs_none_of_the_servers_packages(service, tmp_path):
    frame = samples.customers(50)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.assign(note="déjà vu").to_csv(tmp_path / "a.csv", index=False, encoding="cp1252")
    (tmp_path / "album").mkdir()
    Image.fromarray(samples.digits(1)[0]).save(tmp_path / "album/0.png")
    subprocess.run([sys.executable, "-P", "-c", ONLY_THE_CLIENTS_PACKAGES, service.url, tmp_path], check=True)
