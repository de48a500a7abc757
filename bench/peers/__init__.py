"""Times autotune beside PyTorch eager, torch.compile, ONNX Runtime and JAX."""
