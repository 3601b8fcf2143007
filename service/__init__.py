"""The server: REST, gRPC and the console over one pipeline. It trains only in child processes."""
