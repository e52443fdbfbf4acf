"""DINOv2 and SAM 2, built as ONNX graphs from their published weights."""
