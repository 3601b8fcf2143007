"""Latentry against other model servers, called its peers, on the same graph and in the same run."""
