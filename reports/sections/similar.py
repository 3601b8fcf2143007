"""Each row's nearest neighbours by its code, and whether they are better than plain ones."""

import numpy as np

from ...metrics.agreement import UNLABELLED, with_classes
from ...metrics.neighbours import nearest, overlap, same_class
from ..page import pictures
from ..page.blocks import Finding, Section, Strip, Strips, doubt, trust
from ..page.wording import counted, named, percent
from ..study import Study
from .rows import line, row_table

_IMAGES, _ROWS = 5, 3
_FEWEST = 20  # rows, for a share to mean anything


def similar(study: Study) -> Section | None:
    schema, among = study.schema, f"by their codes, among {counted(study.points, study.noun)}"
    if schema.kind == "image":
        strips = [
            Strip(f"Like image {at + 1}", pictures.pictures(schema, study.rows[[at, *others[:9]]]))
            for at, others in enumerate(study.neighbours[:_IMAGES])
        ]
        caption = f"A random image in a frame, and then those nearest to it {among}."
        block = Strips(strips, led=True, caption=caption)
    elif schema.kind == "table":
        groups = [
            [line("A row", study.rows[at]), *(line("↳ near", study.rows[other]) for other in others[:_ROWS])]
            for at, others in enumerate(study.neighbours[:_ROWS])
        ]
        block = row_table(study, [""], groups, "", f"Random rows, and those nearest to each {among}.")
    else:  # rows that are mostly gaps have no plain distance to judge the codes by
        return None
    return Section("Neighbours", _by_label(study) or _kept(study), [block])


def _by_label(study: Study) -> list[Finding]:
    findings, noun = [], study.noun
    for column, _, classes in with_classes(study.few_labels):
        classes = classes[: study.points]
        if len(known := classes[classes != UNLABELLED]) < _FEWEST:
            continue
        own, plain = same_class(study.codes[: study.points], classes), same_class(study.plain_points, classes)
        chance = float(np.square(np.bincount(known) / len(known)).sum())
        noise = 2 * np.sqrt(chance * (1 - chance) / len(known))
        evidence = (
            f"The nearest {noun} by code has the same label {percent(own)} of the time, against "
            f"{percent(plain)} by {_plainly(study)} and {percent(chance)} by chance."
        )
        if own <= chance + noise:
            findings.append(doubt(f"The codes say nothing of the label {named(column)}.", evidence))
        elif own < plain - max(0.05, noise):
            findings.append(
                doubt(f"The codes say less of {named(column)} than {_plainly(study)} do.", evidence)
            )
        else:
            findings.append(trust(f"Like codes go with the same label {named(column)}.", evidence))
    return findings


def _kept(study: Study) -> list[Finding]:
    if study.points < _FEWEST:
        return []
    count = study.neighbours.shape[1]
    kept, chance = overlap(study.neighbours, nearest(study.plain_points, count)), count / (study.points - 1)
    evidence = (
        f"{percent(kept)} of the {count} nearest by code are also nearest by {_plainly(study)}, "
        f"where chance gives {percent(chance)}."
    )
    if kept < 1.5 * chance:
        return [doubt(f"Like {study.noun}s do not get like codes.", evidence)]
    return [trust(f"Like {study.noun}s get like codes.", evidence)]


def _plainly(study: Study) -> str:
    return "the raw pixels" if study.schema.kind == "image" else "the raw columns"
