"""What a report is made of, and how that becomes one HTML file. Nothing here knows a model."""
