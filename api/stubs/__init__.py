"""gRPC stubs, generated from `proto/` by `make stubs`: `latentry_pb2` and `latentry_pb2_grpc`.

`inference.binpb` is the Open Inference Protocol as a descriptor set. As a module it would register the
package `inference` for the whole process, and clash with tritonclient's copy.
"""
