"""REST, gRPC, batching and job dispatch. Never imports torch: training starts by module name."""
