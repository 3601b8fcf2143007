"""The parts of a report's page, and how they are drawn as one HTML file. Nothing here knows a model."""
