"""python boltzmann.py DATA.npz RESULT.npz BATCH RATE: two epochs of scikit-learn's RBM, 256 units wide."""

import json
import sys
import time

import numpy as np
from sklearn.neural_network import BernoulliRBM

if __name__ == "__main__":
    data, result, batch, rate = sys.argv[1:]
    images = np.load(data)["images"]
    rows = images.reshape(len(images), -1) / np.float32(255)
    rbm = BernoulliRBM(256, batch_size=int(batch), learning_rate=float(rate), n_iter=2, random_state=0)
    started = time.perf_counter()
    rbm.fit(rows)
    seconds = time.perf_counter() - started
    np.savez(result, rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_)
    print(json.dumps({"fit_seconds": seconds}))
