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
    names = {target.column: named(target.column) for target in manifest.targets}
    section = Section("Predictions", [Finding(f"It predicts {listed(list(names.values()))}.")])
    if unchecked := [
        names[column] for column in names if column not in manifest.metrics.get("predictions", {})
    ]:
        text = f"Training could not check its predictions of {listed(unchecked)}."
        section.findings.append(doubt(text, f"No held-out {noun} has that label."))
    for each in list(marked(manifest, study.fields["predictions"], study.labels))[:_MOST_TARGETS]:
        rows = counted(len(each.truth), f"labelled {noun}")
        section.blocks.append(_mistakes(each, rows) if each.classes else _misses(each, rows))
    return section


def _mistakes(each: Marked, among: str) -> Block:
    sizes, rows = np.bincount(each.truth), []
    for at in np.sort(np.argsort(-sizes, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(sizes))]):
        guesses = each.guesses[each.truth == at]
        right, wrong = float(np.mean(guesses == at)), np.bincount(guesses[guesses != at], minlength=1)
        mistake = f"{each.classes[wrong.argmax()]} ({percent(wrong.max() / len(guesses))})" * bool(
            wrong.any()
        )
        name = Cell(
            each.classes[at], "not seen in training" if at >= len(each.target.classes) else "", "prose"
        )
        rows.append([name, number(f"{sizes[at]:,}"), Cell(percent(right), bar=right), mistake])
    caption = f"It is right for {percent(each.scores()['accuracy'])} of the {among} in this report."
    if len(rows) < np.count_nonzero(sizes):
        caption += f" These are the {len(rows)} commonest classes."
    return Table(
        ["Class", "Count", "Right", "Taken for"], rows, title=each.target.column, caption=caption, half=True
    )


def _misses(each: Marked, among: str) -> Block:
    points = np.stack([each.truth, each.guesses], 1)
    margin = 0.05 * (np.ptp(points) or 1)
    low, high = points.min() - margin, points.max() + margin
    axis = Axis("true", (low, high), {place: figure(place) for place in charts.round_places(low, high)})
    chart = Chart("", charts.against(points, axis, "predicted"), caption="On the line, it is exact.")
    caption = f"Its root mean square error is {figure(each.scores()['rmse'])} on the {among} in this report."
    return Charts([chart], title=each.target.column, caption=caption, half=True)
