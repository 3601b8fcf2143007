"""`GET /models/{name}/report`, on a real service with keys."""

import shutil
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import psutil
import pytest

from latentry.models import Store
from latentry.models.manifest import HELD_OUT
from support import samples
from support.service import eventually, running_service
from support.stores import bundle_file, republish

ADMIN, OPERATOR = ({"Authorization": f"Bearer {key}"} for key in ("admin-key", "api-key"))


@pytest.fixture(scope="module")
def store(shared_store, tmp_path_factory):
    """A copy of `shared_store`."""
    return Store(
        shutil.copytree(shared_store.objects.location, tmp_path_factory.mktemp("reported") / "store")
    )


@pytest.fixture(scope="module")
def keyed(store):
    """A service with both keys."""
    keys = {"LATENTRY_ADMIN_KEY": "admin-key", "LATENTRY_API_KEY": "api-key"}
    with running_service(store.objects.location, env=keys) as service:
        yield service


def report(service, model, headers=ADMIN):
    """Ask for a model's report."""
    return service.http.get(f"/models/{model}/report", headers=headers, timeout=600)


def report_processes(service):
    """The processes that are making a report."""
    found = []
    for child in psutil.Process(service.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * ("latentry.reports.child" in child.cmdline())
    return found


def test_a_report_shows_rows_and_so_needs_the_admin_key(keyed):
    assert report(keyed, "readings", {}).status_code == 401
    assert report(keyed, "readings", OPERATOR).status_code == 403


def test_one_process_at_low_priority_draws_it_for_all_who_ask_while_others_are_served(keyed, store):
    version = republish(store, "readings", name="passing").version
    store.promote("passing", version)
    with ThreadPoolExecutor(3) as callers:
        asked = [callers.submit(report, keyed, model) for model in ("passing", "passing", "passing@1")]
        (drawer,) = eventually(lambda: report_processes(keyed))
        eventually(lambda: drawer.nice() >= 10)
        drawer.suspend()
        body = {"inputs": samples.readings(2).tolist()}
        assert keyed.http.post("/encode?model=readings", json=body, headers=OPERATOR).status_code == 200
        assert report_processes(keyed) == [drawer]
        drawer.resume()
        first, *others = (each.result().raise_for_status() for each in asked)

    assert first.headers["content-type"] == "text/html; charset=utf-8"
    assert "<h1>passing@1</h1>" in first.text and all(other.text == first.text for other in others)
    policy = first.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'") and "sandbox" in policy and "script" not in policy

    bundle_file(store, "passing", HELD_OUT).unlink()  # so that only the kept page can answer
    assert report(keyed, "passing").text == first.text
    keyed.http.delete("/models/passing", headers=ADMIN).raise_for_status()
    assert report(keyed, "passing@1").status_code == 404


def test_a_failure_is_explained_and_not_kept(keyed, store):
    republish(store, "readings", name="damaged")
    bundle_file(store, "damaged@1", HELD_OUT).write_bytes(b"")
    with ThreadPoolExecutor(1) as caller:
        asked = caller.submit(report, keyed, "damaged@1")
        eventually(lambda: report_processes(keyed))[0].kill()
        assert "was killed" in asked.result().json()["error"]
    reply = report(keyed, "damaged@1")
    assert (reply.status_code, reply.json()["code"]) == (503, "broken_bundle")
    assert HELD_OUT in reply.json()["error"]


def test_past_eight_waiting_reports_it_asks_the_client_to_come_back(store):
    versions = [republish(store, "readings", name="many").version for _ in range(9)]
    with ThreadPoolExecutor(9) as callers, running_service(store.objects.location) as service:
        asked = [callers.submit(report, service, f"many@{version}", {}) for version in versions]
        refused = next(as_completed(asked)).result()
        assert (refused.status_code, refused.json()["code"]) == (503, "overloaded")
        assert len(eventually(lambda: report_processes(service))) == 1
        service.process.kill()


def test_an_unknown_model_gets_a_suggestion(keyed):
    reply = report(keyed, "readigns")
    assert reply.status_code == 404 and "readings" in reply.json()["error"]
