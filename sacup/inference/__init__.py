"""Inference, evaluation and ONNX export of trained models."""
