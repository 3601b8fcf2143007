"""The part of a schema that a model's callers depend on."""

from . import Schema


def inputs_of(schema: Schema) -> object:
    """What callers must send."""
    if schema.kind == "table":
        return [(column.name, column.kind) for column in schema.columns]
    return (schema.shape, schema.pixel_range) if schema.kind == "image" else "ratings of any items"
