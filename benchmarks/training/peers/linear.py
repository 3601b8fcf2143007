"""python linear.py ALGORITHM DATA.npz RESULT.npy [ALPHA]: a peer's prototypes, axes or atoms."""

import json
import sys
import time
from collections.abc import Callable

import numpy as np

Fit = Callable[[np.ndarray], np.ndarray]


def minibatch_kmeans() -> Fit:
    """scikit-learn's 64 centres."""
    from sklearn.cluster import MiniBatchKMeans

    # Its quickest settings that keep its default's loss.
    kmeans = MiniBatchKMeans(
        64, max_no_improvement=5, reassignment_ratio=0, compute_labels=False, random_state=0
    )
    return lambda rows: kmeans.fit(rows).cluster_centers_


def faiss_kmeans() -> Fit:
    """faiss's 64 centres, at its defaults."""
    import faiss

    def fit(rows: np.ndarray) -> np.ndarray:
        kmeans = faiss.Kmeans(rows.shape[1], 64)
        kmeans.train(rows)
        return kmeans.centroids

    return fit


def xpysom() -> Fit:
    """XPySom's 20x20 prototypes, after 10 epochs."""
    from xpysom import XPySom

    def fit(rows: np.ndarray) -> np.ndarray:
        som = XPySom(20, 20, rows.shape[1], n_parallel=4000, xp=np, random_seed=0)
        som.train(rows, 10)
        return som.get_weights().reshape(400, -1)

    return fit


def pca() -> Fit:
    """scikit-learn's 32 principal axes, by its exact solver."""
    from sklearn.decomposition import PCA

    return lambda rows: PCA(32, svd_solver="covariance_eigh").fit(rows).components_


def dictionary() -> Fit:
    """scikit-learn's 128 atoms."""
    from sklearn.decomposition import MiniBatchDictionaryLearning

    learner = MiniBatchDictionaryLearning(128, alpha=float(sys.argv[4]), fit_algorithm="cd", random_state=0)
    return lambda rows: learner.fit(rows - rows.mean(0)).components_


if __name__ == "__main__":
    algorithm, data, result = sys.argv[1:4]
    images = np.load(data)["images"]
    fit, pixels = globals()[algorithm](), images.reshape(len(images), -1).astype(np.float32) / 255
    warm_up = time.perf_counter()
    if algorithm != "dictionary":  # whose fit takes as long on a few rows
        fit(pixels[:4000])  # starts its threads and loads its libraries, off the clock
    started = time.perf_counter()
    matrix = fit(pixels)
    print(json.dumps({"fit_seconds": time.perf_counter() - started, "extra_seconds": started - warm_up}))
    np.save(result, matrix)
