"""Each method on real data, beside its control. A module's `WORKS` take a `Shelf` and yield `Figure`s."""
