"""A version's clusters as data: each one's share, name, traits and label rates."""

from .records import Cluster, Clusters, ClusterSummary, Trait
from .summary import CLUSTERS, describe_clusters, stored_summary, summarise_clusters, summary_row_limit

__all__ = [
    "CLUSTERS",
    "Cluster",
    "ClusterSummary",
    "Clusters",
    "Trait",
    "describe_clusters",
    "stored_summary",
    "summarise_clusters",
    "summary_row_limit",
]
