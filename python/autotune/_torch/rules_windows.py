"""Convolutions, pools and grid sampling. PyTorch breaks resizing up into indexing before we see it."""

from collections.abc import Callable, Sequence
from typing import Any

from .._front_end import Role
from .rules import aten, rule
from .sizes import Size, Unsupported, combine
from .writer import Tensor, Writer

Numbers = Sequence[int]


@rule(Role.PRODUCT, aten.convolution.default, factors=(1,), has_windows=True)
def _convolution(
    g: Writer,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Numbers,
    padding: Numbers,
    dilation: Numbers,
    transposed: bool,
    output_padding: Numbers,
    groups: int,
) -> str:
    keys = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        return g.op(f"conv_transpose{x.rank - 2}d", x, weight, bias, output_padding=output_padding, **keys)
    return g.op(f"conv{x.rank - 2}d", x, weight, bias, **keys)


@rule(Role.PRODUCT, aten.convolution_backward.default)
def _convolution_backward(
    g: Writer,
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    _bias_sizes: Any,
    stride: Numbers,
    padding: Numbers,
    dilation: Numbers,
    transposed: bool,
    _output_padding: Numbers,
    groups: int,
    wanted: Sequence[bool],
) -> list[str | None]:
    if groups > 1 and weight.shape[1] == 1:
        raise Unsupported("PyTorch's gradient of a depthwise convolution is faster")
    n = x.rank - 2
    stride, padding, dilation = (list(one) * (n // len(one)) for one in (stride, padding, dilation))
    keys = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        of_x = g.op(f"conv{n}d", gradient, weight, **keys)
    else:
        unread = [
            combine("{}+2*{}-({}-1)*{}-({}-1)*{}-1", *sizes)
            for sizes in zip(
                x.shape[2:], padding, gradient.shape[2:], stride, weight.shape[2:], dilation, strict=True
            )
        ]
        of_x = g.op(f"conv_transpose{n}d", gradient, weight, output_padding=unread, **keys)
    operands = (gradient, x) if transposed else (x, gradient)
    of_weight = g.op(f"conv{n}d_weight", *operands, weight_size=weight.shape, **keys)
    of_bias = g.op("sum", gradient, dim=[0, *range(2, x.rank)])
    return [
        value if is_wanted else None
        for value, is_wanted in zip((of_x, of_weight, of_bias), wanted, strict=True)
    ]


def _max_pool(op: str) -> Callable[..., list[str]]:
    def write(
        g: Writer,
        x: Tensor,
        kernel_size: Numbers,
        stride: Numbers = (),
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> list[str]:
        keys = {
            "kernel_size": kernel_size,
            "stride": stride or None,
            "padding": padding,
            "dilation": dilation,
        }
        return [g.op(name, x, ceil_mode=ceil_mode, **keys) for name in (op, f"{op}_indices")]

    return write


def _average_pool(op: str) -> Callable[..., str]:
    def write(
        g: Writer,
        x: Tensor,
        kernel_size: Numbers,
        stride: Numbers = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> str:
        keys = {
            "ceil_mode": ceil_mode,
            "count_include_pad": count_include_pad,
            "divisor_override": divisor_override,
        }
        return g.op(op, x, kernel_size=kernel_size, stride=stride or None, padding=padding, **keys)

    return write


def _adaptive_pool(*ops: str) -> Callable[..., str | list[str]]:
    def write(g: Writer, x: Tensor, output_size: Sequence[Size]) -> str | list[str]:
        results = [g.op(op, x, output_size=output_size) for op in ops]
        return results if len(results) > 1 else results[0]

    return write


for _n in (2, 3):
    for _target, _write in (
        (f"max_pool{_n}d_with_indices", _max_pool(f"max_pool{_n}d")),
        (f"avg_pool{_n}d", _average_pool(f"avg_pool{_n}d")),
        (f"_adaptive_avg_pool{_n}d", _adaptive_pool(f"adaptive_avg_pool{_n}d")),
        (
            f"adaptive_max_pool{_n}d",
            _adaptive_pool(f"adaptive_max_pool{_n}d", f"adaptive_max_pool{_n}d_indices"),
        ),
    ):
        rule(Role.REDUCTION, getattr(aten, _target).default, has_windows=True)(_write)


@rule(Role.POINTWISE, aten.grid_sampler_2d.default, aten.grid_sampler_3d.default)
def _grid_sample(g: Writer, x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> str:
    return g.op(
        "grid_sample",
        x,
        grid,
        mode=("bilinear", "nearest", "bicubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=align_corners,
    )
