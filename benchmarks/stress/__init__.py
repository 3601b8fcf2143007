"""The service under abuse and load, on loopback. Every case is bounded in time and in count."""
