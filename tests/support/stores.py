"""Inspecting a store in a folder, and filling one without training."""

from pathlib import Path

from latentry.models.clusters.summary import CLUSTERS
from latentry.models.manifest import REPORT_ROWS


def republish(store, model, into=None, **changes):
    """Store a copy of `model` as a new version, with `changes` to its manifest."""
    manifest = store.manifest(model)
    files = store.files(manifest)
    if changes.get("format") == 1:  # which had no description of the clusters, and no rows for reports
        files = {name: content for name, content in files.items() if name not in (CLUSTERS, REPORT_ROWS)}
    return (into or store).publish(manifest.model_copy(update=changes), files)


def bundle_file(store, model, file):
    """The path of one of a version's files."""
    manifest = store.manifest(model)
    return Path(store.objects.location, "models", manifest.name, "bundles", manifest.bundle, file)


def contents(store):
    """A snapshot for comparison: each file's bytes, and False for each folder."""
    return {path: path.is_file() and path.read_bytes() for path in Path(store.objects.location).rglob("*")}
