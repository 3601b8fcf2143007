"""The description of a version's clusters, as it is stored and served."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import BaseModel, Field

from ..formatting import percent, quote, sigfig

Relation = Literal["higher", "lower", "middle", "is", "is not", "blank", "not blank"]


class Trait(BaseModel):
    """One way in which a cluster's rows differ from the others."""

    column: str
    relation: Relation
    value: str | bool | int | float | None = Field(description="The category, for `is` and `is not`.")
    inside: str | int | float = Field(
        description="The cluster's typical cell, or its share of rows that have the category or are blank."
    )
    outside: str | int | float = Field(description="The same for the other clusters' rows.")
    effect: float = Field(description="The size of the difference, from 0 to 1.")
    text: str = Field(description="A statement, a colon, and its evidence.")


class Cluster(BaseModel):
    """One cluster. If it has too few rows to keep them private, it has no traits and no labels."""

    cluster: int = Field(description="Its number, as the operation `cluster` gives it.")
    share: float = Field(description="Its share of the training rows.")
    name: str = Field(description="Made from its traits. No other cluster of the version has it.")
    traits: list[Trait] = Field(description="What sets it apart, clearest first.")
    labels: dict[str, dict[str, float] | float] = Field(
        description="For each label, its classes' shares, or its mean if it is a number."
    )

    def label_texts(self, classes: int) -> Iterator[str]:
        """Yield a line for each label, with its mean or the shares of its commonest `classes`."""
        for label, rate in self.labels.items():
            if isinstance(rate, dict):
                commonest = sorted(filter(rate.get, rate), key=rate.__getitem__, reverse=True)[:classes]
                text = ", ".join(f"{percent(rate[name])} {quote(name)}" for name in commonest)
            else:
                text = f"a mean of {sigfig(rate)}"
            yield f"By the label {quote(label)}: {text or 'only rare values'}"


class Clusters(BaseModel):
    """A version's clusters, in the order of their numbers."""

    clusters: list[Cluster]


class ClusterSummary(Clusters):
    """The clusters, with what a report needs to judge them."""

    rows: int  # that it was worked out from
    related_labels: list[str]  # those that differ between the clusters beyond chance

    def named_as(self, other: "ClusterSummary") -> Self:
        """A copy whose clusters have the names that they have in `other`."""
        pairs = zip(self.clusters, other.clusters, strict=True)
        clusters = [own.model_copy(update={"name": named.name}) for own, named in pairs]
        return self.model_copy(update={"clusters": clusters})
