"""How far apart clusters lie, beside what no clusters at all would score."""

import numpy as np

from .neighbours import nearest

_STEPS = 15


def silhouette(points: np.ndarray, clusters: np.ndarray) -> float:
    """Rousseeuw's mean silhouette, from -1 to 1. A point that is alone in its cluster counts as 0."""
    points = (points - points.mean(0)).astype(np.float64)
    lengths = np.square(points).sum(1)
    apart = np.sqrt((lengths[:, None] + lengths - 2 * points @ points.T).clip(min=0))
    members = clusters[:, None] == np.unique(clusters)  # (points, clusters)
    if members.shape[1] < 2:
        return 0.0
    sizes = members.sum(0)
    means = apart @ members / (sizes - members).clip(min=1)  # to each cluster's other points
    own, other = means[members], np.where(members, np.inf, means).min(1)
    return float(np.mean((members @ sizes > 1) * (other - own) / np.maximum(own, other).clip(min=1e-12)))


def silhouette_of_one_cloud(points: np.ndarray, count: int) -> float:
    """Of k-means on Gaussian points with the same covariance. In two dimensions that is already a third."""
    mixing = np.random.default_rng(0).standard_normal((len(points), len(points)), np.float32)
    cloud = mixing @ (points - points.mean(0))
    centres, clusters = cloud[:count], np.zeros(len(cloud), np.intp)
    for _ in range(_STEPS):
        clusters = nearest(cloud, 1, centres)[:, 0]
        members = (clusters[:, None] == np.unique(clusters)).astype(cloud.dtype)
        centres = members.T @ cloud / members.sum(0)[:, None]
    return silhouette(cloud, clusters)
