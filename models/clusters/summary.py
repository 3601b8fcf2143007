"""Works out the description of a version's clusters, and reads the one that training stored."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engine import BundleReader, Engine
from ..formatting import truncate
from ..held_out import fill_missing_pixels, held_out_labels, held_out_rows
from ..manifest import Manifest
from ..runtime import Runtime, affordable_rows
from .labels import LabelRates, label_rates
from .privacy import Privacy
from .records import Cluster, ClusterSummary
from .traits import WORD_LENGTH, Profile, find_profiles

CLUSTERS = "clusters.json"  # the bundle's `ClusterSummary`: never exported

_MIN_ROWS, _MAX_ROWS = 2000, 100_000
_MAX_TABLE_CELLS, _MAX_CELLS = 2**20, 2**23  # each of a table's columns is sorted, and a pixel is only summed
_MODEL_SECONDS, _MIN_SLOW_ROWS = 2, 64
_MAJORITY = 0.5


def describe_clusters(store: BundleReader, manifest: Manifest) -> dict[str, Any]:
    """Return `{"clusters": [...]}` as JSON. A version that stores no summary gets its held-out rows'."""
    summary = stored_summary(store, manifest) or _held_out_summary(store, manifest)
    return summary.model_dump(include={"clusters"})


def stored_summary(store: BundleReader, manifest: Manifest) -> ClusterSummary | None:
    """Read the summary of the training rows. Release 0.1.0 stored none."""
    if CLUSTERS not in manifest.checksums:
        return None
    return ClusterSummary.model_validate_json(store.read(manifest, CLUSTERS))


def _held_out_summary(store: BundleReader, manifest: Manifest) -> ClusterSummary:
    limit = summary_row_limit(manifest)  # the held-out rows are in random order
    rows = held_out_rows(store, manifest)[:limit].astype(manifest.data_schema.dtype)
    rows, engine = fill_missing_pixels(manifest, rows), Engine(store, manifest, Runtime("cpu", threads=1))
    labels = {column: cells[:limit] for column, cells in held_out_labels(store, manifest).items()}
    return summarise_clusters(manifest, rows, engine.infer("cluster", ["clusters"], rows)["clusters"], labels)


def summary_row_limit(manifest: Manifest, *, is_cached: bool = False) -> int:
    """The most rows to summarise: fewer if they are wide, or if the model is slow and has no cached codes."""
    schema = manifest.data_schema
    cells = _MAX_TABLE_CELLS if schema.kind == "table" else _MAX_CELLS
    limit = min(_MAX_ROWS, max(_MIN_ROWS, cells // schema.input_width))
    if is_cached:
        return limit
    return min(limit, max(_MIN_SLOW_ROWS, affordable_rows(manifest.cost, _MODEL_SECONDS)))


def summarise_clusters(
    manifest: Manifest,
    rows: np.ndarray,
    clusters: np.ndarray,
    labels: Mapping[str, np.ndarray],
    holders: np.ndarray | None = None,
) -> ClusterSummary:
    """Describe the version's clusters from encoded `rows`, with each row's cluster, labels and holders."""
    count, total = manifest.output_shapes["memberships"][0], len(rows)
    sizes = np.bincount(clusters, minlength=count)
    is_public = np.array(
        [Privacy(holders).allows_group(np.flatnonzero(clusters == at)) for at in range(count)]
    )
    # A tiny cluster is no part of the others' comparisons either, or subtraction would show its cells.
    kept = is_public[clusters]
    privacy = Privacy(None if holders is None else holders[kept])
    rows, clusters = rows if kept.all() else rows[kept], clusters[kept]

    profiles = [Profile([], [], 0)] * count
    if len(rows):
        profiles = find_profiles(manifest.data_schema, rows, clusters, count, privacy)
    rates = {name: label_rates(manifest, name, own[kept], clusters, privacy) for name, own in labels.items()}
    if manifest.data_schema.kind == "image":
        profiles = [_led_by_class(profile, at, rates) for at, profile in enumerate(profiles)]
    described = [
        Cluster(
            cluster=at,
            share=sizes.item(at) / total,
            name=name,
            traits=profiles[at].traits,
            labels={label: own.by_cluster[at] for label, own in rates.items() if at in own.by_cluster},
        )
        for at, name in enumerate(_distinct_names(profiles, is_public))
    ]
    related = [label for label, own in rates.items() if own.is_related]
    return ClusterSummary(clusters=described, rows=total, related_labels=related)


def _led_by_class(profile: Profile, cluster: int, rates: Mapping[str, LabelRates]) -> Profile:
    """Images' brightness says little of what they show, so a class that most of them have leads the name."""
    for label in rates.values():
        shares = label.by_cluster.get(cluster)
        for name, share in shares.items() if label.is_related and isinstance(shares, dict) else ():
            if share > _MAJORITY:
                return Profile(profile.traits, [f"mostly {truncate(name, WORD_LENGTH)}", *profile.phrases], 1)
    return profile


def _distinct_names(profiles: list[Profile], is_public: np.ndarray) -> list[str]:
    """Clusters that would share a name get one more trait each, and as a last resort their numbers."""
    lengths = [profile.needed for profile in profiles]
    while True:
        phrases = [profile.phrases[:length] for profile, length in zip(profiles, lengths, strict=True)]
        uses = Counter(map(frozenset, phrases))
        clashing = {at for at, own in enumerate(phrases) if uses[frozenset(own)] > 1}
        if not (growing := [at for at in clashing if lengths[at] < len(profiles[at].phrases)]):
            break
        for at in growing:
            lengths[at] += 1
    names = [
        ", ".join(own) or ("no clear trait" if is_public[at] else "too few rows to describe")
        for at, own in enumerate(phrases)
    ]
    repeats = Counter(names)
    return [f"{name} (cluster {at})" if repeats[name] > 1 else name for at, name in enumerate(names)]
