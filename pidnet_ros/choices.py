"""The names that `backend` and `precision` take, in every interface."""

BACKENDS = ("auto", "tensorrt", "torch", "openvino")
PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")
