"""Results as one `Answer`: what a Python caller gets, in this process or through the client."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api.answers import Answer, OutputForm, nested_lists
from ..result import Result, concat_fields
from ..schema.given import join_given
from ..schema.rows import kept_list
from ..schema.to_python import are_floats
from .columns import field_table
from .explanations import EXPLANATIONS
from .json import collect_warnings

if TYPE_CHECKING:
    import pyarrow as pa


def build_answer(results: Sequence[Result], form: OutputForm, types: "pa.Schema | None" = None) -> Answer:
    """Join the results of one call. `types` are those of the frame that was given, which `outputs` keep."""
    manifest, fields = results[0].manifest, concat_fields([result.fields for result in results])
    schema = manifest.data_schema
    # Dicts of floats are built by the receiver of the answer, since an array is sent ten times as fast.
    stay_array = form == "rows" and "outputs" in fields and all(map(_are_named_floats, results))
    if "outputs" in fields and not stay_array:
        fields = fields | {"outputs": _decode_outputs(results, fields["outputs"], form, types)}
    for name in fields.keys() & EXPLANATIONS:
        fields = fields | {name: [entry for result in results for entry in EXPLANATIONS[name](result)]}
    needs_names = stay_array or "column_errors" in fields or "changed" in fields
    chunks = [result.rows.kept for result in results]
    return Answer(
        model=manifest.name,
        version=manifest.version,
        warnings=collect_warnings(results),
        kept={name: [cell for kept in chunks for cell in kept_list(kept[name])] for name in chunks[0]},
        fields=fields,
        columns=schema.names if schema.kind != "image" and needs_names else (),
        targets=manifest.targets if "predictions" in fields else (),
    )


def write_answer(form: OutputForm, results: Iterable[Result], arrow: bytes = b"") -> Iterator[bytes]:
    """Write a packed `Answer`. `arrow` is the request's body, if that was a valid Arrow stream."""
    types = None
    if arrow:
        import pyarrow as pa

        types = pa.ipc.open_stream(arrow).schema
    yield from build_answer(list(results), form, types).pack()


def _are_named_floats(result: Result) -> bool:
    schema, rows = result.manifest.data_schema, result.rows
    is_named = rows.form == "objects"
    return is_named and schema.kind == "table" and are_floats(schema, result.fields["outputs"], rows.given)


def _decode_outputs(
    results: Sequence[Result], values: np.ndarray, form: OutputForm, types: "pa.Schema | None"
) -> Any:
    schema, row_form = results[0].manifest.data_schema, results[0].rows.form
    if schema.kind == "image":
        return values if row_form == "flat" else schema.to_array(values)
    given = join_given([(result.rows.given, len(result)) for result in results])
    if form == "frame":
        from ...api.frames import concat_tables
        from ..schema.rating_triples import cast_id_columns
        from ..schema.to_arrow import decode_to_types

        if schema.kind == "table" and types is not None:
            return decode_to_types(types, schema, values, given)
        if row_form == "lines":
            lines = concat_tables([field_table(result, "outputs") for result in results])
            return cast_id_columns(types, lines)
        return schema.to_arrow(values, given)
    if form == "array":
        return schema.to_array(values, given)
    rows = schema.to_json(values, row_form, given)
    return nested_lists(rows) if isinstance(rows, np.ndarray) else rows
