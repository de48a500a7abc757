"""Which ATen ops AOTAutograd should break up before the backend sees them."""

from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from .encoder_layers import ENCODER_LAYERS
from .rules import aten

# Rules take these whole.
_FUSED_WHOLE = """_scaled_dot_product_flash_attention_for_cpu baddbmm dot floor_divide grid_sampler_2d
    index_add index_copy mv silu softplus sum"""
# Their parts would not fuse either, and PyTorch's own kernel beats those.
_LEFT_WHOLE = """_trilinear bernoulli col2im cudnn_batch_norm cudnn_batch_norm_backward
    embedding_dense_backward im2col index_fill isin max_unpool2d max_unpool3d
    miopen_batch_norm miopen_batch_norm_backward multi_margin_loss multilabel_margin_loss_forward
    nll_loss_backward nll_loss2d_backward reflection_pad1d_backward reflection_pad2d_backward
    reflection_pad3d_backward unfold_backward upsample_bilinear2d upsample_linear1d upsample_trilinear3d"""
# Core ATen keeps these, but they are made of ops that fuse.
_ALSO_BROKEN_UP = """_native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training native_batch_norm native_group_norm"""


def _select_scatter(x: Any, source: Any, dim: int, index: Any) -> Any:
    start = index + x.shape[dim] if index < 0 else index
    return torch.slice_scatter(x, source.unsqueeze(dim), dim, start, start + 1)


def _full_like(
    x: Any, value: Any, *, memory_format: Any = None, dtype: Any = None, device: Any = None, **keys: Any
) -> Any:
    """So that `x` need not be written for the sake of its shape."""
    if not x.is_contiguous() or memory_format not in (None, torch.preserve_format, torch.contiguous_format):
        return NotImplemented
    return aten.full.default(x.shape, value, dtype=dtype or x.dtype, device=device or x.device, **keys)


@cache
def decompositions() -> dict[Any, Any]:
    kept = {*_FUSED_WHOLE.split(), *_LEFT_WHOLE.split()}
    table = {
        op: parts
        for op, parts in core_aten_decompositions().items()
        if op.overloadpacket.__name__ not in kept
    }
    table |= get_decompositions([getattr(aten, name) for name in _ALSO_BROKEN_UP.split()])
    return (
        table
        | ENCODER_LAYERS
        | {aten.select_scatter.default: _select_scatter, aten.full_like.default: _full_like}
    )
