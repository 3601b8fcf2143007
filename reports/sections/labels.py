"""Where a model's predictions are right, and what it mistakes for what."""

import numpy as np

from ..page import charts
from ..page.blocks import Block, Cell, Chart, Charts, Finding, Section, Table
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
    section = Section(
        "Predictions", [Finding(f"It predicts {listed([named(t.column) for t in manifest.targets])}.")]
    )
    for each in list(marked(manifest, study.fields["predictions"], study.labels))[:_MOST_TARGETS]:
        scores, rows = each.scores(), counted(len(each.truth), f"labelled {noun}")
        if each.classes:
            caption = f"It is right for {percent(scores['accuracy'])} of {rows}."
        else:
            caption = f"On {rows}, its root mean square error is {figure(scores['rmse'])}."
        section.blocks.append((_mistakes if each.classes else _misses)(each, caption))
    held_out = manifest.metrics.get("predictions", {})
    if unchecked := [named(target.column) for target in manifest.targets if target.column not in held_out]:
        text = f"No held-out {noun} has a label for {listed(unchecked)}, so training could not check that."
        section.findings.append(Finding(text, "doubt"))
    return section


def _mistakes(each: Marked, caption: str) -> Block:
    sizes, groups = np.bincount(each.truth), []
    for at in np.sort(np.argsort(-sizes, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(sizes))]):
        guesses = each.guesses[each.truth == at]
        right, wrong = float(np.mean(guesses == at)), np.bincount(guesses[guesses != at], minlength=1)
        mistake = (
            f"{each.classes[wrong.argmax()]} ({percent(wrong.max() / len(guesses))})" if wrong.any() else ""
        )
        name = Cell(
            each.classes[at], "never seen in training" * bool(at >= len(each.target.classes)), "prose"
        )
        groups.append(
            [
                [
                    name,
                    Cell(f"{sizes[at]:,}", style="number"),
                    Cell(percent(right), bar=right),
                    Cell(mistake, style="prose"),
                ]
            ]
        )
    if len(groups) < np.count_nonzero(sizes):
        caption += f" These are the {len(groups)} commonest classes."
    return Table(
        ["Class", "Count", "Right", "Most often taken for"], groups, title=each.target.column, caption=caption
    )


def _misses(each: Marked, caption: str) -> Block:
    points = np.stack([each.truth, each.guesses], 1)
    margin = 0.05 * (np.ptp(points) or 1)
    low, high = points.min() - margin, points.max() + margin
    axis = Axis("label", (low, high), {place: figure(place) for place in charts.round_places(low, high)})
    chart = Chart(
        "Predicted against true",
        charts.against(points, axis, "predicted"),
        caption="On the line, it is exact.",
    )
    return Charts([chart], title=each.target.column, caption=caption)
