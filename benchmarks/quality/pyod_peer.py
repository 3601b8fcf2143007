"""Scores rows with PyOD's AutoEncoder at its defaults. It runs in PyOD's own environment.

Takes an .npz of `training0`, `rows0`, `training1`, ..., and overwrites it with the scores, in order.
"""

import sys

import numpy as np
from pyod.models.auto_encoder import AutoEncoder

with np.load(sys.argv[1]) as arrays:
    scores = [
        AutoEncoder(random_state=at, verbose=0)
        .fit(arrays[f"training{at}"])
        .decision_function(arrays[f"rows{at}"])
        for at in range(len(arrays) // 2)
    ]
np.savez(sys.argv[1], *scores)
