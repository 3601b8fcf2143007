"""`python tests/releases/write.py`: records a tiny store of this release, and its replies.

RELEASE/store.tar.xz  the store, whose graphs share most of their bytes
RELEASE/answers.json  requests to a service on it, and the replies
RELEASE/methods.json  every method's stored options and the names of its weights, which a retrain needs

Run it once, on the code that is about to be released. A released folder is never written again.
"""

import asyncio
import json
import tarfile
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
import numpy as np
import pandas as pd
import safetensors.numpy

from latentry.cli.background import background_service
from latentry.data.readers.training_set import load_dataset
from latentry.jobs.job_service import JobService
from latentry.jobs.runner import Runner
from latentry.models import Store
from latentry.models.catalogue import catalogue
from latentry.models.recipe import Recipe
from latentry.models.store.job_index import JobRequest
from latentry.training import train
from latentry.training.export import weights
from latentry.training.fitting import fit_network
from latentry.training.progress import SilentProgress
from latentry.training.trainer.checkpoints import safetensors_metadata

HERE = Path(__file__).parent
SMALL = {"latent": 2, "hidden": "4", "clusters": 2}
ON_ROWS = {
    "encode": {},
    "reconstruct": {"explain": True},
    "cluster": {"soft": True},
    "denoise": {"only_missing": True},
    "predict": {},
}
random = np.random.default_rng(0)


def customers(count):
    """A table with every kind of column, in two clusters."""
    group = random.integers(2, size=count)
    spend = (200 + 900 * group + random.normal(0, 60, count)).round(2)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(400 * group + random.integers(200, size=count), "D")
    return pd.DataFrame(
        {
            "age": 25 + 15 * group + random.integers(20, size=count),
            "plan": np.array(["free", "pro"])[group],
            "spend": np.where(random.random(count) < 0.1, np.nan, spend),
            "active": np.where(random.random(count) < 0.2 + 0.6 * group, "yes", "no"),
            "joined": joined.strftime("%Y-%m-%d"),
            "region": np.array(["north", "south"])[group],
        }
    )


def stripes(count, side=4):
    """Noisy images of horizontal or vertical stripes."""
    bar = np.tile(np.arange(side) % 2, (side, 1))
    images = np.stack([bar, bar.T])[random.integers(2, size=count)]
    return (200 * images + random.integers(56, size=images.shape)).astype(np.uint8)


def ratings(users):
    """Ratings of eight items by two kinds of user."""
    user, item = np.nonzero(random.random((users, 8)) < 0.7)
    stars = 1 + 3 * (user % 2 == item % 2) + random.integers(2, size=len(user))
    return pd.DataFrame({"user": user, "item": item, "rating": stars})


def fill_store(store, scratch):
    """Train the models, one of them by a job. Returns rows to send to each."""
    table, quiet = customers(100), {"store": store, "progress": SilentProgress()}
    train(table[:80], "customers", label="region", condition="region", epochs=20, **SMALL, **quiet)
    table.to_csv(file := scratch / "customers.csv", index=False)
    dataset = asyncio.run(JobService(store).uploads.add(file))["id"]
    job = store.jobs.submit(JobRequest(model="customers", dataset=dataset, promote="always"))
    with patch("socket.gethostname", return_value="worker"):
        Runner(store, "cpu").run(job.id)
    assert job.status().version == 2, job.status()
    store.jobs.due()  # which clears the job's entry
    store.rollback("customers")

    train(stripes(60), "stripes", method="pca", latent=2, clusters=2, **quiet)
    train(table[["age", "spend", "region"]], "regions", method="transfer", label="region", **SMALL, **quiet)
    train(ratings(60), "films", method="rbm-cf", latent=2, clusters=2, epochs=20, **quiet)
    rows = customers(3).drop(columns="region").assign(spend=[None, 250.5, 990.0])
    return {
        "customers": json.loads(rows.to_json(orient="records")),
        "stripes": stripes(2).tolist(),
        "regions": [{"age": 28, "spend": 180.0}, {"age": 55, "spend": None}],
        "films": [{"0": 5, "1": 1, "4": 4}, {"3": 5}],
    }


def requests(store, rows):
    """The requests to record: the listings, and every operation of every version."""
    (job,) = store.jobs.page().jobs
    for path in ("/models", "/jobs", f"/jobs/{job.id}", f"/datasets/{job.dataset}"):
        yield {"method": "GET", "url": path}
    for name, inputs in rows.items():
        for model in (f"{name}@{version}" for version in store.versions(name)):
            manifest = store.manifest(model)
            calls = [(operation, {"inputs": inputs, **options}) for operation, options in ON_ROWS.items()]
            calls += [("generate", {"seed": 1, **given}) for given in ({"count": 2}, {"inputs": inputs})]
            calls += [("generate", {"codes": [[0.5, -0.5]]})]
            if manifest.condition:
                calls += [("generate", {"seed": 1, "count": 2, "condition": manifest.condition.values[0]})]
            for operation, body in calls:
                if operation in manifest.operations:
                    yield {"method": "POST", "url": f"/{operation}?model={model}", "json": body}


def answers(store, rows):
    """Each request, with a running service's reply."""
    with (
        background_service(store.objects.location) as service,
        httpx.Client(base_url=service.url, timeout=120, trust_env=False) as http,
    ):
        return [
            {"request": request, "reply": http.request(**request).raise_for_status().json()}
            for request in requests(store, rows)
        ]


def methods(scratch):
    """Every method's stored options and weight names. The weights themselves would take megabytes."""
    table = customers(80)
    np.savez(images := scratch / "images.npz", images=stripes(80, 12))
    data = {"table": table.assign(hint=table.region.str.upper()), "image": images, "ratings": ratings(60)}
    cases = [(name, entry["data"][0]) for name, entry in catalogue()["methods"].items()] + [("ae", "image")]
    schemas, fitted, records = {}, {}, []
    for name, kind in cases:
        if name == "pretrained":  # its weights are a backbone's own
            continue
        known = catalogue()["methods"][name]["options"]["properties"]
        wanted = {"epochs": 2, "clusters": 2, "privileged": "hint"}
        wanted |= {"backbone": "conv"} if kind == "image" else {}
        recipe = Recipe(method=name, options={key: wanted[key] for key in wanted.keys() & known})
        recipe = recipe.model_copy(update={"label": ["region", "hint"] if kind == "table" else []})
        dataset = load_dataset(data[kind], recipe)
        if kind == "table":
            recipe = recipe.model_copy(update={"label": ["region"]})
        source = fitted["contractive-ae"] if catalogue()["methods"][name]["needs_source"] else None
        network = fit_network(dataset, recipe, SilentProgress(), source).network
        fitted[name], content = network.method, weights.save(network)
        schemas[kind] = dataset.schema.model_dump(mode="json")
        names = " ".join(sorted(safetensors.numpy.load(content)))
        records.append(
            {"method": name, "data": kind, "metadata": safetensors_metadata(content), "tensors": names}
        )
    return {"schemas": schemas, "methods": records}


def without_owner(member):
    """A tar member without the user and group that wrote it."""
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    """Write the folder of the version in pyproject.toml."""
    folder = HERE / tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]["version"]
    folder.mkdir(exist_ok=True)
    with TemporaryDirectory() as scratch:
        store = Store(Path(scratch, "store"))
        (folder / "answers.json").write_text(json.dumps(answers(store, fill_store(store, Path(scratch)))))
        with tarfile.open(folder / "store.tar.xz", "w:xz", preset=9) as archive:
            archive.add(store.objects.location, "store", filter=without_owner)
        (folder / "methods.json").write_text(json.dumps(methods(Path(scratch))))
    size = sum(path.stat().st_size for path in folder.iterdir())
    print(f"Wrote {size:,} bytes to {folder}.")


if __name__ == "__main__":
    main()
