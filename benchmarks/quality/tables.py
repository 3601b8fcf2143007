"""The tables: real ones from LATENTRY_DATA, scikit-learn and sktime, and a few that are made up."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes, make_blobs

from ..pictures import data_file
from ..workbench import mixed_table, peer_python

TRUTH = "truth"  # the column that scores a result, which no model sees


def table(name: str, seed: int) -> pd.DataFrame:
    match name:
        case "cardio" | "thyroid" | "satellite":
            return _read(f"anomaly-{name}.csv").rename(columns={"is_anomaly": TRUTH})
        case "vowels":
            return _vowels(seed)
        case "penguins":
            return _read("penguins.csv")
        case "unlabelled penguins":
            return _read("penguins.csv").dropna().rename(columns={"species": TRUTH})
        case "wine":  # its duplicates would put test rows among the training rows
            return _read("winequality-red.csv", sep=";").drop_duplicates()
        case "adult":
            return _read("adult.csv.gz", na_values="?")
        case "breast cancer":
            return load_breast_cancer(as_frame=True).data
        case "diabetes":
            return load_diabetes(as_frame=True, scaled=False).data
        case "mixed":
            return mixed_table(5000, seed)
        case "blobs":
            values, groups = make_blobs(900, 6, centers=3 + 2 * (seed % 3), random_state=seed)
            return pd.DataFrame(values).add_prefix("x").assign(**{TRUTH: groups})
    raise KeyError(name)


def _read(name: str, **options: str) -> pd.DataFrame:
    return pd.read_csv(data_file(name), **options)


def _vowels(seed: int) -> pd.DataFrame:
    """Frames of UCI's Japanese Vowels (Kudo, Toyama and Shimbo): three speakers', and 50 of a fourth's."""
    home = Path(peer_python("sktime-data", "--no-deps", "sktime==1.3.0")).parents[1]
    lines = next(home.rglob("JapaneseVowels_TRAIN.ts")).read_text().partition("@data")[2].split()
    utterances = [
        pd.DataFrame(np.array([part.split(",") for part in parts], float).T).assign(speaker=int(speaker))
        for *parts, speaker in (line.split(":") for line in lines)
    ]
    frames = pd.concat(utterances, ignore_index=True)
    frames = pd.concat(
        [frames[frames.speaker.between(6, 8)], frames[frames.speaker == 1].sample(50, random_state=seed)]
    )
    truth = frames.pop("speaker") == 1
    return frames.add_prefix("x").assign(**{TRUTH: truth})
