"""The service under oversized, malformed and heavy requests, on loopback. Every case is bounded in time."""
