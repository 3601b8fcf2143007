"""Latentry beside other model servers, on the same graph, in one run."""
