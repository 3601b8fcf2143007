"""The local model and the Python client, from the caller's array or frame to the result in hand."""

from functools import partial
from typing import Any

import polars as pl

from .work import Trial, Work

_FORMS = {
    "array": lambda work: work.array,
    "pandas": lambda work: work.given,
    "polars": lambda work: pl.DataFrame(work.table),
    "arrow": lambda work: work.table,
}


def _trial(model: Any, form: str, work: Work) -> Trial | None:
    call = getattr(model, work.operation.name)
    if not work.generates:
        run = partial(call, _FORMS[form](work))
    elif form == ("array" if work.data == "images" else "pandas"):  # it takes no rows, so one form is all
        run = partial(call, **work.options)
    else:
        return None
    return Trial(run, lambda reply: reply if work.field == "codes" else reply[work.field])


def local(form: str, work: Work) -> Trial | None:
    return _trial(work.model, form, work)


def client(form: str, work: Work) -> Trial | None:
    return _trial(work.site.client.model(work.data), form, work)
