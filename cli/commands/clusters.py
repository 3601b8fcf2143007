"""`latentry clusters`: each cluster's share, name, traits and label rates."""

from argparse import ArgumentParser, Namespace

from ...models.clusters import Cluster, describe_clusters
from ...models.formatting import percent
from ...models.store import Store
from ..display import format_value, print_json
from ..flags import add_json, add_model

_SHOWN_CLASSES = 4


def configure(parser: ArgumentParser) -> None:
    """Set up `latentry clusters`."""
    add_model(parser)
    add_json(parser)
    parser.set_defaults(run=_clusters)


def _clusters(arguments: Namespace) -> None:
    store = Store(arguments.store)
    manifest = store.manifest(arguments.model)
    document = describe_clusters(store, manifest)
    if arguments.json:
        print_json(document)
        return
    print(f"{manifest.reference} has {len(document['clusters']):,} clusters.")
    for cluster in map(Cluster.model_validate, document["clusters"]):
        print(f"\nCluster {cluster.cluster} ({percent(cluster.share)}): {format_value(cluster.name)}")
        for line in (*(trait.text for trait in cluster.traits), *cluster.label_texts(_SHOWN_CLASSES)):
            print(f"  {format_value(line)}")
