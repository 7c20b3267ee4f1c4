"""The names that settings take, in every interface."""

BACKENDS = ("auto", "tensorrt", "torch", "openvino")
PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")
TENSORRT_BUILDERS = ("onnx", "torch2trt")
MAPS = ("labels", "boundary", "confidence")
