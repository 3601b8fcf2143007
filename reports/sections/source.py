"""A student beside its teacher, in agreement and speed, and any other model beside its source."""

import timeit
from functools import partial

import numpy as np

from ...models.catalogue import catalogue
from ...models.engine import Engine
from ...models.held_out import translated
from ..page.blocks import Cell, Finding, Section, Table, doubt, number, trust
from ..page.wording import counted, figure, percent
from ..study import Study
from .comparison import compare, opened, put_off

_FAITHFUL = 0.9  # of the rows, in the same cluster
_BATCHES = 5
_TIMED_ROWS = 256
_TIMED_SECONDS = 0.1


def source(study: Study) -> Section | None:
    manifest = study.manifest
    if manifest.source is None:
        return None
    is_copy = "int8" in manifest.metrics
    is_student = catalogue()["methods"].get(manifest.method, {}).get("uses_source") == "as teacher"
    role = "original" if is_copy else "teacher" if is_student else "source"
    other = opened(study, manifest.source)
    if other and (excuse := put_off(study, other)):
        return Section(role.capitalize(), [Finding(f"Its {role} is {manifest.source}."), excuse])
    found = other and compare(study, other, is_drop_in=is_copy or is_student)
    if not other or not found:
        text = f"Its {role} is {manifest.source}, which is gone or cannot take these {study.noun}s."
        return Section(role.capitalize(), [Finding(text)])

    slowest = max(found.pace, study.pace)
    size = int(np.clip(_TIMED_SECONDS / slowest, 1, _TIMED_ROWS))
    batches = int(np.clip(_BATCHES * _TIMED_SECONDS / slowest, 1, _BATCHES))
    own, theirs = (_pace(study, engine, size, batches) for engine in (study.engine, other))
    ratio = max(own, theirs) / min(own, theirs)
    speed = (
        "about as fast" if ratio < 1.15 else f"{ratio:.1f} times {'as fast' if own < theirs else 'slower'}"
    )
    findings = [Finding(f"It was made from its {role}, {manifest.source}, and encodes {speed}.")]
    if found.same_cluster is not None:
        evidence = f"The two put {percent(found.same_cluster)} of {study.noun}s in the same cluster."
        if found.same_cluster >= _FAITHFUL:
            findings.append(trust(f"It agrees with its {role}.", evidence))
        else:
            findings.append(doubt(f"It often disagrees with its {role}.", evidence))
    rows = [
        [
            engine.manifest.reference,
            Cell(figure(float(f"{1 / pace:.2g}")), bar=min(own, theirs) / pace),
            number(f"{figure(engine.sizes['encode'] / 1000)} kB"),
        ]
        for engine, pace in ((study.engine, own), (other, theirs))
    ]
    header = ["Model", f"{study.noun.capitalize()}s a second", "Encoder's size"]
    device = study.engine.runtime.device.upper()
    caption = f"Encoding, at the best of {counted(batches, 'run')}, on the {device} that drew this."
    speeds = Table(header, rows, title="Speed", caption=caption, half=True)
    return Section(role.capitalize(), findings, [found.table, speeds])


def _pace(study: Study, engine: Engine, size: int, batches: int) -> float:
    """Seconds to encode a row, in batches of `size`."""
    batch = translated(np.resize(study.rows, (size, study.schema.width)), study.schema, engine.schema)
    encode = partial(engine.infer, "encode", ["codes"], batch)
    return min(timeit.repeat(encode, number=1, repeat=batches)) / size
