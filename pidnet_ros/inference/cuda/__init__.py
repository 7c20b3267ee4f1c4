"""The GPU pipeline, shared by TensorRT and torch."""
