"""gRPC: `latentry.v1.Latentry`, the Open Inference Protocol, health and reflection."""
