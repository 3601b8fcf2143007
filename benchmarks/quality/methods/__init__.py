"""Each method against its control. A module's `CHECKS` take a `ModelCache` and yield `Metric`s."""
