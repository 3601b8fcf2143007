"""The local model and the Python client, from the caller's rows, array or frame to the result in hand."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from . import libraries
from .work import Step, Trial, Work

_FORMS = {
    "rows": lambda work: work.objects,
    "array": lambda work: work.array,
    "pandas": lambda work: work.given,
    "polars": lambda work: pl.DataFrame(work.table),
    "arrow": lambda work: work.table,
}


def _trial(model: Any, form: str, work: Work) -> Trial:
    call = getattr(model, work.operation.name)
    run = partial(call, form=form, **work.options) if work.generates else partial(call, _FORMS[form](work))

    def coding(reply: Any) -> list[Step]:
        """The least that dicts cost: reading those that go in, and copying those that come out."""
        steps = [] if work.generates else [[lambda: [list(row.values()) for row in work.objects]]]
        return [*steps, [lambda: list(map(dict.copy, reply.outputs))]] if work.field == "outputs" else steps

    def read(reply: Any) -> Any:
        return reply if work.field == "codes" else reply[work.field]

    return Trial(run, read, coding) if form == "rows" else Trial(run, read)


def local(form: str, work: Work) -> Trial:
    return _trial(work.model, form, work)


def client(form: str, work: Work) -> Trial:
    def coding(reply: Any) -> list[Step]:
        """Dicts travel as JSON, which one side writes and the other parses."""
        both = ([] if work.generates else [work.objects]) + (
            [reply.outputs] if work.field == "outputs" else []
        )
        return [step for rows in both for step in (libraries.json_write(rows), libraries.json_parse(rows))]

    trial = _trial(work.site.client.model(work.data), form, work)
    return replace(trial, coding=coding, is_text=True) if form == "rows" else trial
