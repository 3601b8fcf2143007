"""The codes on a plane, coloured by cluster and by label."""

import numpy as np

from ..layout import lay_out
from ..page import charts
from ..page.blocks import Chart, Charts, Finding, Section, doubt
from ..page.wording import counted, percent
from ..study import Study
from .colouring import Groups, colourings
from .som import grid_of


def code_map(study: Study) -> Section | None:
    if grid_of(study):  # its grid is the map
        return None
    codes, noun = study.codes[: study.points], study.noun
    points, kept = lay_out(codes, study.neighbours)
    caption = f"Each dot is one of {counted(len(codes), noun)}. "
    if kept is None:
        caption += "Dots with like codes are drawn together; the sizes of groups and of gaps mean nothing."
    elif study.code_size <= 2:
        caption += "The axes are the code's own numbers."
    else:
        caption += (
            f"The axes are the first two principal components, with {percent(kept)} of the codes' variance."
        )
    if kept is not None:
        caption += " Any that lie far out are drawn at the edge."
    if len(np.unique(points, axis=0)) < 0.7 * len(points):
        points = points + np.random.default_rng(0).normal(0, 0.012, points.shape) * np.ptp(points, axis=0)
        caption += " Many share a code, so all are shaken a little."

    maps = []
    for by in colourings(study):
        if isinstance(by, Groups):
            image = charts.grouped_points(points, by.indices[: len(codes)], by.keys, by.names)
            maps.append(Chart(by.title, image, by.keys))
        else:
            maps.append(
                Chart(by.title, charts.shaded_points(points, by.shares[: len(codes)]), scale=by.scale)
            )

    sums_up = f"It turns each {noun} into a code of {counted(study.code_size, 'number')}"
    if (zeros := np.mean(codes == 0)) > 0.3:
        sums_up += f", of which {percent(zeros)} are zero"
    findings = [Finding(f"{sums_up}.")]
    if not np.ptp(codes, axis=0).any():
        findings.append(doubt(f"Every {noun} has the same code, so the codes tell nothing."))
    return Section(
        "Map", findings, [Charts(maps, "medium" if len(maps) in (3, 5, 6) else "large", caption=caption)]
    )
