"""The Kubernetes manifests, as far as they can be checked against the product without a cluster."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from latentry.cli.background import clean_environment
from latentry.models import Store
from latentry.models.store.job import JobResult
from latentry.service.settings import Settings
from support import samples
from support.redis import RedisServer
from support.service import eventually, running_service

pytestmark = pytest.mark.xdist_group("deploy")

DEPLOY = Path(__file__).parents[1] / "deploy"


def pods():
    """The name and the pod spec of each resource that has one."""
    for file in yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())["resources"]:
        for resource in yaml.safe_load_all((DEPLOY / file).read_text()):
            owner = resource.get("spec", {}).get("jobTemplate", resource)
            if template := owner.get("spec", {}).get("template"):
                yield resource["metadata"]["name"], template["spec"]


def test_every_pod_is_unprivileged_and_sets_only_settings_that_exist():
    settings = {f"LATENTRY_{field.upper()}" for field in Settings.model_fields}

    assert sorted(dict(pods())) == ["prune", "redis", "retrain", "service", "worker"]
    for name, pod in pods():
        (container,) = pod["containers"]
        assert (
            pod["securityContext"]["runAsNonRoot"] and container["securityContext"]["readOnlyRootFilesystem"]
        )
        assert name == "redis" or pod["enableServiceLinks"] is False
        given = {variable["name"] for variable in container.get("env", [])}
        assert {variable for variable in given if variable.startswith("LATENTRY_")} <= settings


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A service that needs keys, and whose jobs stay queued because it has no worker."""
    store = Store(folder := tmp_path_factory.mktemp("keyed"))
    with RedisServer(folder) as redis:
        env = {"LATENTRY_REDIS": redis.url, "LATENTRY_API_KEY": "use", "LATENTRY_ADMIN_KEY": "rule"}
        with running_service(folder, env=env) as service:
            service.store = store
            yield service


def test_the_probes_need_no_key(secured):
    (container,) = dict(pods())["service"]["containers"]

    for probe in ("readinessProbe", "livenessProbe"):
        assert secured.http.get(container[probe]["httpGet"]["path"]).status_code == 200


@pytest.mark.parametrize("promoted", [True, False])
def test_a_scheduled_retrain_makes_one_job_however_often_it_starts_and_reports_the_gate(
    secured, tmp_path, promoted
):
    samples.customers(50).to_csv(data := tmp_path / "customers.csv", index=False)
    settings = {
        "SERVICE_URL": secured.url,
        "DATA_URL": data.as_uri(),
        "MODEL": "customers",
        "RUN": f"{promoted}",
    }
    env = clean_environment(settings | {"LATENTRY_ADMIN_KEY": "rule", "no_proxy": "*"})
    command, job_index = [sys.executable, DEPLOY / "retrain.py"], secured.store.jobs

    with subprocess.Popen(command, env=env) as evicted:
        try:
            (job,) = eventually(job_index.unfinished)
        finally:
            evicted.kill()
    job.finish(JobResult(status="succeeded", version=2, promoted=promoted))
    again = subprocess.run(command, env=env, capture_output=True, timeout=120)

    assert (json.loads(again.stdout)["id"], again.returncode) == (job.id, 0 if promoted else 1)


def test_a_scheduled_retrain_uploads_nothing_of_a_download_that_broke_off(secured):
    class BreaksOff(BaseHTTPRequestHandler):
        """Sends half of the body that it announces."""

        def do_GET(self):
            """Send the truncated table."""
            table = samples.customers(50).to_csv(index=False).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (2 * len(table), table))

    before = secured.store.objects.keys("datasets")
    with HTTPServer(("127.0.0.1", 0), BreaksOff) as source:
        threading.Thread(target=source.handle_request, daemon=True).start()
        settings = {
            "SERVICE_URL": secured.url,
            "DATA_URL": f"http://127.0.0.1:{source.server_port}",
        }
        env = clean_environment(settings | {"LATENTRY_ADMIN_KEY": "rule", "no_proxy": "*"})
        ended = subprocess.run(
            [sys.executable, DEPLOY / "retrain.py"], env=env, capture_output=True, text=True
        )

    assert "broke off" in ended.stderr and secured.store.objects.keys("datasets") == before
