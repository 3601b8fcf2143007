"""A function for each section of a report. It gives None where the model has nothing for it.

What a model has is read from its manifest's graphs and metrics, so a new method needs no line here.
"""
