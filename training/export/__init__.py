"""A fitted network as the files of a version: ONNX graphs and safetensors weights."""
