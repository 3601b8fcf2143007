"""The local model and the Python client, from the caller's rows, array or frame to the result."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from . import baselines
from .workload import Alternatives, Case, Workload

_FORMS = {
    "rows": lambda workload: workload.records,
    "array": lambda workload: workload.array,
    "pandas": lambda workload: workload.sample,
    "polars": lambda workload: pl.DataFrame(workload.table),
    "arrow": lambda workload: workload.table,
}


def _case(model: Any, form: str, workload: Workload) -> Case:
    call = getattr(model, workload.operation.name)
    if workload.generates:
        run = partial(call, form=form, **workload.options)
    else:
        run = partial(call, _FORMS[form](workload))

    def codec_steps(reply: Any) -> list[Alternatives]:
        """The least that dicts cost: reading those that go in, and copying those that come out."""
        steps = [] if workload.generates else [[lambda: [list(row.values()) for row in workload.records]]]
        if workload.field == "outputs":
            steps.append([lambda: list(map(dict.copy, reply.outputs))])
        return steps

    def read(reply: Any) -> Any:
        return reply if workload.field == "codes" else reply[workload.field]

    return Case(run, read, codec_steps) if form == "rows" else Case(run, read)


def local(form: str, workload: Workload) -> Case:
    """A model loaded in this process, given rows in one of `_FORMS`."""
    return _case(workload.model, form, workload)


def client(form: str, workload: Workload) -> Case:
    """The client and the service, given rows in one of `_FORMS`."""

    def codec_steps(reply: Any) -> list[Alternatives]:
        """Dicts travel as JSON, which one side writes and the other parses."""
        both = [] if workload.generates else [workload.records]
        if workload.field == "outputs":
            both.append(reply.outputs)
        return [step for rows in both for step in (baselines.json_write(rows), baselines.json_parse(rows))]

    case = _case(workload.clients.client.model(workload.data), form, workload)
    return replace(case, codec_steps=codec_steps, is_text=True) if form == "rows" else case
