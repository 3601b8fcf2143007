"""`python -m latentry.cli`."""

from .main import main

main()
