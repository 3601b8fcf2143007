"""Where a model's predictions are right, and what it mistakes for what."""

import numpy as np

from ..page import charts
from ..page.blocks import Block, Cell, Chart, Charts, Finding, Section, Table, doubt, number
from ..page.charts import Axis
from ..page.wording import counted, figure, listed, named, percent
from ..predictions import Marked, marked
from ..study import Study

_MOST_CLASSES = 30
_MOST_TARGETS = 12


def predictions(study: Study) -> Section | None:
    if "predictions" not in study.fields:
        return None
    manifest, noun = study.manifest, study.noun
    section = Section("Predictions")
    scored = {
        each.target.column: each for each in marked(manifest, study.fields["predictions"], study.labels)
    }
    for target in manifest.targets[:_MOST_TARGETS]:
        predicts = f"It predicts {named(target.column)}"
        if each := scored.get(target.column):
            among, scores = counted(len(each.truth), f"labelled {noun}"), each.scores()
            if target.classes:
                predicts += f", and is right for {percent(scores['accuracy'])} of {among}"
            else:
                predicts += f", with a root mean square error of {figure(scores['rmse'])} on {among}"
            section.blocks.append(_mistakes(each) if target.classes else _misses(each))
        section.findings.append(Finding(f"{predicts}."))
    checked = manifest.metrics.get("predictions", {})
    if unchecked := [named(target.column) for target in manifest.targets if target.column not in checked]:
        text = f"Training could not check its predictions of {listed(unchecked)}."
        section.findings.append(doubt(text, f"No held-out {noun} has that label."))
    return section


def _mistakes(each: Marked) -> Block:
    sizes, rows = np.bincount(each.truth), []
    for at in np.sort(np.argsort(-sizes, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(sizes))]):
        guesses = each.guesses[each.truth == at]
        right, wrong = float(np.mean(guesses == at)), np.bincount(guesses[guesses != at], minlength=1)
        share = wrong.max() / len(guesses)
        mistake = f"{each.classes[wrong.argmax()]} ({percent(share)})" if share else ""
        name = Cell(
            each.classes[at], "not seen in training" if at >= len(each.target.classes) else "", "prose"
        )
        rows.append([name, number(f"{sizes[at]:,}"), Cell(percent(right), bar=right), mistake])
    caption = f"The {len(rows)} commonest classes." if len(rows) < np.count_nonzero(sizes) else ""
    return Table(
        ["Class", "Count", "Right", "Taken for"], rows, title=each.target.column, caption=caption, half=True
    )


def _misses(each: Marked) -> Block:
    points = np.stack([each.truth, each.guesses], 1)
    margin = 0.05 * (np.ptp(points) or 1)
    low, high = points.min() - margin, points.max() + margin
    axis = Axis("true", (low, high), {place: figure(place) for place in charts.round_places(low, high)})
    chart = Chart("", charts.against(points, axis, "predicted"), caption="On the line, it is exact.")
    return Charts([chart], title=each.target.column, half=True)
