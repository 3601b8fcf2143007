"""Text columns: finding a misspelt name, and what codes tell of a salary, beside skrub's `StringEncoder`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import normalize

from latentry.metrics.embeddings import nearest_neighbours

from ..datasets import data_file
from .metric import Metric
from .models import ModelCache

_NAMES, _QUERIES, _NEIGHBOURS, _CODE_SIZE = 6000, 2000, 5, 32
_METHOD = "denoising-ae"
_SALARY, _TEXTS = "current_annual_salary", ["division", "employee_position_title"]
_PARTS = (
    "Altura Brightwell Corvane Dunmore Everly Fenwick Glenrock Hallis Ivora Juniper Korva Lumen",
    "slim large travel quilted cordless folding insulated stainless bamboo waterproof kids' vintage",
    "grey navy olive ivory coral black amber teal",
    "flask tent stove lantern duffel poncho skillet cooler hammock tripod mat chair kettle torch",
    "350ml 750ml 1L XS S M L 2m 3m 4-pack",
)


def text(models: ModelCache) -> Iterator[Metric]:
    """Both measures, with the default method."""
    titles = pd.read_csv(data_file("movielens-latest-small/movies.csv")).title.drop_duplicates()
    yield _misspelt_names(models, "made-up products", _product_names())
    yield _misspelt_names(models, "film titles", titles.sample(_NAMES, random_state=100).tolist())
    yield _salaries(models)


def _product_names() -> list[str]:
    """Names of few words, so that each has many near twins."""
    random, names = np.random.default_rng(100), dict[str, None]()
    while len(names) < _NAMES:
        names[" ".join(random.choice(part.split()) for part in _PARTS)] = None
    return list(names)


def _misspelt_names(models: ModelCache, data: str, names: list[str]) -> Metric:
    from skrub import StringEncoder

    random, misspelt = np.random.default_rng(100), []
    for name in names[:_QUERIES]:
        at = random.choice([at for at, letter in enumerate(name) if letter.isalnum()])
        misspelt.append(name[:at] + name[at + 1 :])
    table = pd.DataFrame({"name": names})
    model = models.train(data.replace(" ", "-"), table, _METHOD, kind={"name": "text"}, index=True)
    ours = model.similar({"name": misspelt}, k=_NEIGHBOURS).ids
    peer = StringEncoder(_CODE_SIZE, random_state=0).fit(table.name)
    stored, queries = (normalize(peer.transform(pd.Series(own, name="name"))) for own in (names, misspelt))
    found, baseline = (
        float((ids == np.arange(_QUERIES)[:, None]).any(axis=1).mean())
        for ids in (ours, nearest_neighbours(queries, _NEIGHBOURS, stored))
    )
    return Metric("A misspelt name is among 5", data, found, {"skrub": baseline}, min=0.85, spec=".1%")


def _salaries(models: ModelCache) -> Metric:
    from skrub import StringEncoder, TableVectorizer

    table = pd.read_csv(data_file("business/employee-salaries.csv.gz"))

    def r_squared(features: pd.DataFrame) -> float:
        trees, folds = HistGradientBoostingRegressor(random_state=0), KFold(5, shuffle=True, random_state=0)
        return float(cross_val_score(trees, np.asarray(features, float), table[_SALARY], cv=folds).mean())

    with_text = models.train("salaries", table, _METHOD, label=_SALARY, kind=dict.fromkeys(_TEXTS, "text"))
    without = models.train("salaries-no-text", table, _METHOD, label=_SALARY, ignore=_TEXTS)
    features = TableVectorizer(high_cardinality=StringEncoder(random_state=0)).fit_transform(
        table.drop(columns=_SALARY)
    )
    baselines = {
        "no text": r_squared(without.encode(table)),
        f"skrub's {features.shape[1]} features": r_squared(features),
    }
    codes = with_text.encode(table)
    return Metric(f"R² of trees on {codes.shape[1]} codes", "salaries", r_squared(codes), baselines, min=0.82)
