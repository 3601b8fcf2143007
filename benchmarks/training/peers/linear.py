"""python linear.py WORK DATA.npz RESULT.npy [ALPHA]: a specialist library's prototypes, axes or atoms."""

import json
import sys
import time
from collections.abc import Callable

import numpy as np

Fit = Callable[[np.ndarray], np.ndarray]


def minibatch_kmeans() -> Fit:
    from sklearn.cluster import MiniBatchKMeans

    # Its quickest settings that keep its default's loss.
    means = MiniBatchKMeans(
        64, max_no_improvement=5, reassignment_ratio=0, compute_labels=False, random_state=0
    )
    return lambda rows: means.fit(rows).cluster_centers_


def faiss_kmeans() -> Fit:
    import faiss

    def fit(rows: np.ndarray) -> np.ndarray:
        means = faiss.Kmeans(rows.shape[1], 64)
        means.train(rows)
        return means.centroids

    return fit


def xpysom() -> Fit:
    from xpysom import XPySom

    def fit(rows: np.ndarray) -> np.ndarray:
        som = XPySom(20, 20, rows.shape[1], n_parallel=4000, xp=np, random_seed=0)
        som.train(rows, 10)
        return som.get_weights().reshape(400, -1)

    return fit


def pca() -> Fit:
    from sklearn.decomposition import PCA

    return lambda rows: PCA(32, svd_solver="covariance_eigh").fit(rows).components_


def dictionary() -> Fit:
    from sklearn.decomposition import MiniBatchDictionaryLearning

    learner = MiniBatchDictionaryLearning(128, alpha=float(sys.argv[4]), fit_algorithm="cd", random_state=0)
    return lambda rows: learner.fit(rows - rows.mean(0)).components_


if __name__ == "__main__":
    work, data, result = sys.argv[1:4]
    images = np.load(data)["images"]
    fit, pixels = globals()[work](), images.reshape(len(images), -1).astype(np.float32) / 255
    if work != "dictionary":  # on a few rows that is no quicker
        fit(pixels[:4000])  # starts its threads and loads its libraries, off the clock
    begun = time.perf_counter()
    found = fit(pixels)
    print(json.dumps({"seconds": time.perf_counter() - begun}))
    np.save(result, found)
