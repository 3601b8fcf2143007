"""A table of ratings, for a model or for training. A user's lines may be anywhere, so it is read whole."""

from typing import NamedTuple

import pyarrow as pa

from ...schema import Column, RatingsSchema
from ...schema.rating_lines import Rated, rated_in
from ..options import ReadOptions
from .blocks import TableStream
from .gathering import gather
from .locale_formats import FileStyle


class RatingsFile(NamedTuple):
    table: pa.Table
    style: FileStyle

    @classmethod
    def of(cls, stream: TableStream, options: ReadOptions) -> "RatingsFile":
        cells, lines = gather(stream)
        style = FileStyle(stream, options)
        style.survey(cells, lambda row: stream.place(int(lines[row])))
        return cls(pa.table(cells), style)

    def spelling(self, name: str) -> Column:
        column = self.style.with_gaps(Column(name=name, kind="number"))
        return self.style.adapt(column, self.style.surveys[name], trained=False)


def read_ratings(stream: TableStream, options: ReadOptions, schema: RatingsSchema) -> Rated:
    file = RatingsFile.of(stream, options)
    rated = rated_in(file.table, schema, file.style.place, file.spelling)
    rated.notes += stream.notes.take()
    return rated
