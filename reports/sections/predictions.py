"""The Predictions and Ratings sections: how well a model predicts labels, or a user's hidden ratings."""

import numpy as np

from ...metrics.labels import top_indices
from ...metrics.predictions import LabelledPredictions, accuracy_score, match_labels
from ...models.formatting import join_words, percent, plural, quote, sigfig, truncate
from .. import checks
from ..context import ReportContext
from ..page import charts
from ..page.blocks import Cell, Chart, Charts, Content, Finding, Table, doubt, number, trust

_MAX_TARGETS, _MAX_CLASSES = 12, 30
_SHOWN_USERS, _SHOWN_ITEMS = 5, 4
_MAX_CHECK_USERS, _MIN_HIDDEN_RATINGS = 1000, 20
_MAX_ERROR_RATIO = 0.98  # to the baseline's; most of a rating's error is noise that no model could remove


def predictions_section(context: ReportContext) -> Content:
    """Score each target on the rows that have its label, and show where the predictions go wrong."""
    if "predictions" not in context.fields:
        return
    targets, noun = context.manifest.targets, context.noun
    matched = match_labels(targets, context.fields["predictions"], context.labels)
    for target in targets[:_MAX_TARGETS]:
        text = f"It predicts {quote(target.column)}"
        if labelled := matched.get(target.column):
            among, scores = plural(len(labelled.truth), f"labelled {noun}"), labelled.scores()
            if target.classes:
                text += f", and is right for {percent(scores['accuracy'])} of {among}"
            else:
                text += f", with a root mean square error of {sigfig(scores['rmse'])} on {among}"
            yield _confusion_table(labelled) if target.classes else _parity_chart(labelled)
        yield Finding(f"{text}.")
    checked = context.manifest.metrics.get("predictions", {})
    if unchecked := [quote(target.column) for target in targets if target.column not in checked]:
        text = f"Training could not check its predictions of {join_words(unchecked)}."
        yield doubt(text, f"No held-out {noun} has that label.")


def _confusion_table(labelled: LabelledPredictions) -> Table:
    """Each class's recall, and the class that it is most often mistaken for."""
    target, truth, predicted, classes = labelled
    sizes, rows = np.bincount(truth), []
    for at in np.sort(top_indices(sizes, _MAX_CLASSES)[: np.count_nonzero(sizes)]):
        guesses = predicted[truth == at]
        recall, wrong = accuracy_score(guesses, at), np.bincount(guesses[guesses != at], minlength=1)
        mistake = f"{classes[wrong.argmax()]} ({percent(wrong.max() / len(guesses))})" if wrong.any() else ""
        name = Cell(classes[at], "not seen in training" if at >= len(target.classes) else "", "prose")
        rows.append([name, number(f"{sizes[at]:,}"), Cell(percent(recall), bar=recall), mistake])
    caption = f"The {len(rows)} commonest classes." if len(rows) < np.count_nonzero(sizes) else ""
    header = ["Class", "Count", "Right", "Taken for"]
    return Table(header, rows, title=target.column, caption=caption, half=True)


def _parity_chart(labelled: LabelledPredictions) -> Charts:
    points = np.stack([labelled.truth, labelled.predicted], 1)
    margin = 0.05 * (np.ptp(points) or 1)
    low, high = points.min() - margin, points.max() + margin
    axis = charts.Axis("true", (low, high), {tick: sigfig(tick) for tick in charts.round_ticks(low, high)})
    chart = Chart("", charts.parity_plot(points, axis, "predicted"), caption="On the line, it is exact.")
    return Charts([chart], title=labelled.target.column, half=True)


def ratings_section(context: ReportContext) -> Content:
    """Show what the model would recommend to a few users, and check it on hidden ratings."""
    if context.schema.kind != "ratings" or not context.serves("denoise"):
        return
    items, users = context.schema.items, context.rows[:_SHOWN_USERS]

    def top_items(ratings: np.ndarray) -> str:
        best = top_indices(ratings, _SHOWN_ITEMS)[: np.count_nonzero(~np.isnan(ratings))]
        return " · ".join(f"{truncate(items[at], 60)}: {sigfig(float(ratings[at].round(1)))}" for at in best)

    unrated = np.where(np.isnan(users), checks.denoise(context.engine, users), np.nan)
    rows = [
        [number(f"{np.count_nonzero(~np.isnan(given)):,}"), top_items(given), top_items(predicted)]
        for given, predicted in zip(users, unrated, strict=True)
    ]
    yield Table(["Ratings", "Rated highest", "It would suggest"], rows, caption="A few random users.")

    users = context.rows_for_check(_MAX_CHECK_USERS, unseen=True)
    scores = checks.rating_errors(context.engine, users, np.random.default_rng(0))
    if scores["ratings"] < _MIN_HIDDEN_RATINGS:
        return
    errors = f"{scores['rmse']:.3f}, against {scores['baseline']:.3f}"
    evidence = f"On {scores['ratings']:,} hidden ratings, its root mean square error is {errors}."
    if scores["rmse"] < _MAX_ERROR_RATIO * scores["baseline"]:
        yield trust("It guesses a user's ratings better than that user's mean does.", evidence)
    else:
        yield doubt("It guesses a user's ratings no better than that user's mean does.", evidence)
