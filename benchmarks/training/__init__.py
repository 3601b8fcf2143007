"""Training speed beside each method's specialist library. A module's `RACES` yield `Race`s."""
