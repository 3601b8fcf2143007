"""What callers and the service agree on: errors, operations, wire formats and gRPC stubs."""
