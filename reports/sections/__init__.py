"""A report's sections. Each is a function that yields findings and blocks, or nothing if it does not apply.

That is decided by the manifest's graphs and metrics, so a new method needs no code here.
"""
