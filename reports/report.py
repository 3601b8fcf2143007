"""One stored version's report: what it found in the data, and whether to trust it."""

from ..data.readers import Dataset
from ..models.catalogue import catalogue
from ..models.engine import Engine
from ..models.store import Store
from .pacing import SECONDS
from .page.blocks import doubt
from .page.canvas import styled
from .page.render import render
from .page.wording import counted
from .sections.anomalies import anomalies
from .sections.clusters import clusters
from .sections.code_map import code_map
from .sections.decoder import decoder
from .sections.labels import predictions
from .sections.quality import quality
from .sections.ratings import ratings
from .sections.reading import reading
from .sections.retrain import retrain
from .sections.samples import samples
from .sections.similar import similar
from .sections.som import som
from .sections.source import source
from .study import Study

_FEWEST_ROWS = 3
_ON_ROWS = (
    retrain,
    source,
    predictions,
    ratings,
    som,
    code_map,
    clusters,
    anomalies,
    decoder,
    samples,
    similar,
)


def report(store: Store, engine: Engine, dataset: Dataset | None = None, seconds: float = SECONDS) -> str:
    """A self-contained HTML page. `dataset` was read with the model's schema; without one, the report is on
    the version's held-out rows. Only one thread of a process may make one at a time."""
    manifest = engine.manifest
    study = Study(store, engine, dataset, seconds)
    is_enough = len(study.rows) >= _FEWEST_ROWS
    with styled():
        sections = [section for part in (*_ON_ROWS * is_enough, quality, reading) if (section := part(study))]
    if not is_enough:
        text = f"There are too few {study.noun}s to draw; give `latentry report` a file of them."
        sections[-1].findings.append(doubt(text))
    about = catalogue()["methods"].get(manifest.method, {}).get("summary", "")
    trained = f"Trained on {manifest.created:%Y-%m-%d at %H:%M} UTC"
    return render(manifest.reference, f"{manifest.method}: {about}", [trained, _scope(study)], sections)


def _scope(study: Study) -> str:
    whole = counted(len(study.every_row), f"{'given' if study.dataset else 'held-out'} {study.noun}")
    if len(study.rows) == len(study.every_row):
        return f"Shown on {whole}"
    return f"Shown on a random sample of {len(study.rows):,} of the {whole}, except where it says otherwise"
