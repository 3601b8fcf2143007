"""What a method is given before it is built: its setting, its rows with their labels, and its sizes."""

import time
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from ..data.readers import Dataset
from ..models.manifest import Condition
from ..models.recipe import Recipe
from .data.examples import Examples
from .data.labels import condition_on
from .data.privileged import privileged_features, without_privileged
from .data.splits import Split
from .hub.budget import ComputeBudget
from .hub.encoder import backbone_in
from .hub.fetching import fetch
from .methods import METHODS, Method
from .methods.base import ModelContext
from .methods.few_shot import FewShot
from .methods.on_encoder import with_sizes
from .methods.pretrained import Pretrained
from .progress import Progress
from .retrain.reference import Parent
from .teacher import Teacher
from .trainer.distributed import Ranks


class Prepared(NamedTuple):
    options: Any
    setting: ModelContext
    condition: Condition | None
    lessons: Split
    examples: Examples  # whose kind may be yet to fit
    held_out: Examples
    held_out_labels: dict[str, np.ndarray]
    seconds: float  # that a pretrained backbone has spent on the rows, which is part of the fit


def prepare(
    dataset: Dataset,
    recipe: Recipe,
    source: Method | Teacher | None,
    parent: Parent | None,
    device: torch.device,
    progress: Progress,
    ranks: Ranks,
) -> Prepared:
    sort = METHODS[recipe.method or ""]
    options: Any = sort.Options.model_validate(recipe.options)
    privileged, dataset = privileged_features(dataset, recipe), without_privileged(dataset, recipe)
    lessons = _lessons(sort, options, dataset, recipe, source, parent)
    if sort is Pretrained:  # a retrain keeps its backbone, whatever the hub or the folder now holds
        side = None if options.side == "auto" else options.side
        source = (
            parent.network.method.source if parent else cast(Method, fetch(options.backbone, side, dataset))
        )

    begun = time.perf_counter()
    if backbone := source and backbone_in(source.network if isinstance(source, Teacher) else source):
        is_taught = isinstance(source, Teacher) or not lessons.targets
        needs = "a sample" if sort is Pretrained else "all" if is_taught else "the labelled"
        ration = ComputeBudget(backbone, needs, device, recipe.time_limit)
        lessons = ration.applied(lessons, dataset.values, progress, ranks)
    seconds = time.perf_counter() - begun

    kept, held, condition, classes = lessons.kept, lessons.held, None, None
    if isinstance(source, Teacher):
        setting = ModelContext(deepcopy(source.kind))
        condition = None if options.decoder is False else source.condition
    else:
        setting = sort.setting(dataset.schema, source)
    if setting.source:
        options = with_sizes(options, "source", latent=setting.source.code_size)
    if (column := getattr(options, "condition", None)) is not None:
        condition, classes = condition_on(
            column, dataset.labels[column][kept], parent.classes if parent else ()
        )
    setting = setting._replace(classes=len(condition.values) if condition else 0, targets=lessons.targets)

    is_borrowed = setting.source is not None or isinstance(source, Teacher)
    examples, held_out = (
        replace(own, is_borrowed=is_borrowed, privileged=None if privileged is None else privileged[rows])
        for own, rows in (
            (Examples.of(setting.kind, dataset.values[kept], classes, lessons.labels[kept]), kept),
            (Examples.of(setting.kind, dataset.values[held], None, lessons.unseen_labels), held),
        )
    )
    if lessons.targets and not isinstance(source, Teacher) and held_out.labels.isnan().all():
        progress.note("The labels are too few to hold any out, so there is no figure for the predictions.")
    labels = lessons.held_out_labels(dataset.labels)
    return Prepared(options, setting, condition, lessons, examples, held_out, labels, seconds)


def _lessons(
    sort: type[Method],
    options: Any,
    dataset: Dataset,
    recipe: Recipe,
    source: Method | Teacher | None,
    parent: Parent | None,
) -> Split:
    if isinstance(source, Teacher):
        return Split.taught(dataset, source.network.method.targets.columns)
    if not sort.wants_labels(options) and sort.uses_source != "as teacher":  # or else it is a surrogate
        return Split.unlabelled(dataset)
    earlier = parent.network.method.targets.columns if parent else ()
    return Split.labelled(dataset, recipe, earlier, few_shot=sort is FewShot)
