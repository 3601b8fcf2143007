"""Old names, until their importers move."""

from . import samples

memorisation_scores = samples.memorisation_scores
