"""Old names, until their importers move."""

from . import samples

copy_measures = samples.memorisation_scores
