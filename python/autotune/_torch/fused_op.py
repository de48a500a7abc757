"""The call of one fused op in a compiled graph."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch.autograd import profiler

from .._errors import BadInputError, WorkFailedError
from .._kernel import Kernel
from .._native import profile_is_on
from .contest import Verdicts, size_class, time_ratio
from .profiled import in_span
from .sizes import Symbol, as_function
from .translate import Translation
from .weights import PackedWeights
from .writer import Layout

Tensors = tuple[Any, ...]

# It skips the dispatcher, which is most of the cost of a small allocation.
_empty_on_cpu = getattr(torch._C._dynamo.guards, "_empty_strided_cpu", None)


def _allocator(layout: Layout, symbols: Sequence[Symbol]) -> Callable[..., Any]:
    """Takes the symbols' values, and gives a new tensor."""
    shape, strides = ("".join(f"{size}," for size in sizes) for sizes in (layout.shape, layout.strides))
    extents = as_function(f"(({shape}), ({strides}))", tuple(symbol.name for symbol in symbols))
    dtype, device = layout.dtype, layout.device
    if device.type == "cpu" and _empty_on_cpu is not None:
        if not symbols:
            return partial(_empty_on_cpu, *extents(), dtype)
        return lambda *sizes: _empty_on_cpu(*extents(*sizes), dtype)
    return lambda *sizes: torch.empty_strided(*extents(*sizes), dtype=dtype, device=device)


class EagerPiece:
    """A piece as PyTorch runs it. It takes the piece's tensors, then its symbols."""

    def __init__(self, name: str, graph: Any) -> None:
        self.__name__ = name
        self._graph = graph

    @cached_property
    def _module(self) -> Any:
        return torch.fx.GraphModule(torch.nn.Module(), self._graph)

    def __call__(self, *args: Any) -> Tensors:
        forward = self._module.forward
        results: Tensors = in_span(self.__name__, forward, *args) if profile_is_on() else forward(*args)
        return results


class KernelCall:
    """Makes a kernel's outputs and calls it, on its tensors and then its symbols."""

    def __init__(
        self,
        kernel: Kernel,
        tensor_count: int,
        packed_count: int,
        outputs: Sequence[Layout],
        into_count: int,
        symbols: Sequence[Symbol],
        weights: PackedWeights | None,
    ) -> None:
        self._kernel = kernel
        self._tensor_count = tensor_count
        self._varying_count = tensor_count - packed_count
        self._size_names = tuple(kernel.symbols)
        self._into = (None,) * into_count
        self.allocators = [_allocator(layout, symbols) for layout in outputs]
        self.weights = weights

    def __call__(self, args: Sequence[Any]) -> Tensors:
        values = args[self._tensor_count :]
        sizes = dict(zip(self._size_names, values, strict=False)) if values else None
        outputs = tuple([allocate(*values) for allocate in self.allocators])
        bound = self.weights and self.weights.kernel_for(
            args[self._varying_count : self._tensor_count], sizes
        )
        if bound:
            bound(*args[: self._varying_count], out=outputs + self._into, sizes=sizes)
        else:
            self._kernel(*args[: self._tensor_count], out=outputs + self._into, sizes=sizes)
        return outputs


class FusedOp:
    """Takes what its EagerPiece takes, and falls back on that where the kernel is slower or cannot run."""

    def __init__(
        self,
        op: Translation,
        symbols: Sequence[Symbol],
        kernel: Kernel,
        verdicts: Verdicts,
        weights: PackedWeights | None,
        eager: EagerPiece,
        on_fallback: Callable[[str], None],
    ) -> None:
        self.__name__ = op.name
        self.op = op
        self.symbols = symbols
        self.kernel = kernel
        self._verdicts = verdicts
        self._eager = eager
        self._on_fallback = on_fallback
        self._tensor_count = len(op.inputs)
        self.call = KernelCall(kernel, len(op.inputs), op.packed, op.outputs, len(op.into), symbols, weights)
        self._is_on_gpu = op.device.type == "cuda"
        names = tuple(symbol.name for symbol in symbols)
        self._limits = [(as_function(limit.size.text, names), limit) for limit in op.identity.limits]

    def is_plain(self) -> bool:
        """Whether its kernel runs every call on a CPU, and writes no argument."""
        return not (
            self._limits or self._is_on_gpu or self.op.into or self._verdicts.is_open or self._verdicts.lost
        )

    def direct_call(self) -> tuple[Kernel, Callable[[], Any]] | None:
        """For a static op with one output, all that a call takes: the kernel, and its allocator."""
        if not self.is_plain() or self.symbols or self.call.weights or len(self.call.allocators) != 1:
            return None
        return self.kernel, self.call.allocators[0]

    def __call__(self, *args: Any) -> Tensors:
        for size, limit in self._limits:
            if size(*args[self._tensor_count :]) > limit.most:
                self._on_fallback(limit.reason)
                return self._eager(*args)
        verdicts = self._verdicts
        if verdicts.is_open:
            self._compare(args)
        if verdicts.lost and size_class(args[self._tensor_count :]) in verdicts.lost:
            self._on_fallback("PyTorch's kernel measured faster")
            return self._eager(*args)
        if self._is_on_gpu:
            self.kernel.check_finished_runs()  # the only place where an earlier call's bad index can show
        try:
            if profiler._is_profiler_enabled:
                with profiler.record_function(f"autotune::{self.__name__}"):
                    return self.call(args)
            return self.call(args)
        except BadInputError:
            pass  # nothing was written
        except WorkFailedError:
            if self.op.into:
                raise
        return self._recover(args)

    def _recover(self, args: Sequence[Any]) -> Tensors:
        try:
            mended = self._as_traced(args)
            outputs = self.call(mended)
        except BadInputError as error:
            self._on_fallback(f"the kernel refused a call: {error}")
        except WorkFailedError:
            if self.op.into:
                raise
        else:
            for index in self.op.into:
                if mended[index] is not args[index]:
                    args[index].copy_(mended[index])
            return outputs
        return self._eager(*args)  # for a bad index, it raises the error that PyTorch's users expect

    def _as_traced(self, args: Sequence[Any]) -> list[Any]:
        """Copies what the kernel cannot take as it is.

        A few of PyTorch's kernels give other strides than they promise when traced, a gradient may come with
        its negative bit set, and a buffer that is updated may be unaligned in a file's mapping.
        """
        mended = list(args)
        for index, layout in enumerate(self.op.inputs):
            if isinstance(given := args[index], torch.Tensor):
                wanted = _allocator(layout, self.symbols)(*args[self._tensor_count :])
                is_unaligned = index in self.op.into and given.data_ptr() % given.element_size() != 0
                is_unfit = wanted.stride() != given.stride() or given.is_neg() or is_unaligned
                if is_unfit and 0 not in wanted.stride():
                    mended[index] = wanted.copy_(given)
        return mended

    def _compare(self, args: Sequence[Any]) -> None:
        spare = list(args)
        for index in self.op.into:
            spare[index] = _allocator(self.op.inputs[index], self.symbols)(*args[self._tensor_count :])
            spare[index].copy_(args[index])
        try:
            ratio = time_ratio(lambda: self.call(spare), lambda: self._eager(*spare), self.op.device)
        except (BadInputError, WorkFailedError):
            return  # the call itself will deal with it, and a later one is timed
        self._verdicts.record(args[self._tensor_count :], ratio)
