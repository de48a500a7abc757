"""The torch.compile backend. Only this package imports PyTorch."""
