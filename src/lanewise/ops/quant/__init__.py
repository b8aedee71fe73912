"""Quant: floats to integer codes, as ONNX `QuantizeLinear`. See docs/ops/quant.md."""
