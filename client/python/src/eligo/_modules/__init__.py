"""Translates a `torch.nn.Module` into a model's graph (docs/pytorch.md).

Only `translation` and what it imports need PyTorch.
"""
