"""The commands, grouped by subject and listed in `cli/parser.py`.

A module's `configure_NAME(parser)` adds the flags of the command NAME and sets its `run` function. A plain
`configure(parser)` does so for all of a module's commands.
"""
