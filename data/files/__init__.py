"""File formats, opened with no schema and within limits. Both the readers and the client build on these."""
