"""Model quality: the default table model against specialist tools, and each method against its control."""
