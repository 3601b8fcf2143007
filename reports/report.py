"""Makes a stored version's HTML report: what the model found in the data, and whether to trust it."""

from ..data.readers.dataset import Dataset
from ..models.catalogue import catalogue
from ..models.engine import Engine
from ..models.formatting import plural
from ..models.store import Store
from .context import DEFAULT_SECONDS, ReportContext
from .page.blocks import doubt, render_page
from .page.charts import chart_style
from .sections import (
    anomalies,
    clusters,
    codes,
    comparison,
    decoder,
    predictions,
    rules,
    samples,
    som,
    training,
)

_MIN_ROWS = 3


def make_report(
    store: Store, engine: Engine, dataset: Dataset | None = None, seconds: float = DEFAULT_SECONDS
) -> str:
    """Return a self-contained HTML page. Only one thread of a process may make one at a time.

    `dataset` was read with the model's schema; without one, the report is on the version's held-out rows.
    The model may run on rows for about `seconds`.
    """
    manifest, context = engine.manifest, ReportContext(store, engine, dataset, seconds)
    sections = {
        "Retrain": comparison.retrain_section,
        comparison.source_role(manifest).capitalize(): comparison.source_section,
        "Predictions": predictions.predictions_section,
        "Ratings": predictions.ratings_section,
        "Map": som.som_section if context.has_grid else codes.map_section,
        "Clusters": clusters.clusters_section,
        "Rules": rules.rules_section,
        "Anomalies": anomalies.anomalies_section,
        "Decoder": decoder.decoder_section,
        "Samples": samples.samples_section,
        "Neighbours": codes.neighbours_section,
    }
    has_rows = len(context.rows) >= _MIN_ROWS
    sections = sections if has_rows else {}
    sections |= {"Training": training.training_section, "Data": training.data_section}
    with chart_style():
        contents = {title: list(section(context)) for title, section in sections.items()}
    if not has_rows:
        text = f"There are too few {context.noun}s to draw; give `latentry report` a file of them."
        contents["Data"].append(doubt(text))
    summary = catalogue()["methods"].get(manifest.method, {}).get("summary", "")
    facts = [f"Trained on {manifest.created:%Y-%m-%d at %H:%M} UTC", _describe_sample(context)]
    return render_page(manifest.reference, f"{manifest.method}: {summary}", facts, contents)


def _describe_sample(context: ReportContext) -> str:
    whole = plural(len(context.all_rows), f"{'given' if context.dataset else 'held-out'} {context.noun}")
    if len(context.rows) == len(context.all_rows):
        return f"Shown on {whole}" + ("" if context.dataset else ", except where it says otherwise")
    return f"Shown on a random sample of {len(context.rows):,} of the {whole}, except where it says otherwise"
