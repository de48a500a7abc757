"""Graphs that between them take every path through the product schedule."""


def tensor(name, shape, dtype="f32", **more):
    return {"name": name, "dtype": dtype, "shape": shape, **more}


def node(name, op, *args, **keys):
    return {"name": name, "op": op, "args": list(args), **keys}


def graph(inputs, nodes, outputs=("y",), **more):
    return {"inputs": inputs, "nodes": nodes, "outputs": list(outputs), **more}


def linear(m, n, k, dtype="f32", *, constant=False, a_transposed=False, b_transposed=False, batch=(), **more):
    def operand(name, rows, columns, transposed, **keys):
        shape = [*batch, columns, rows] if transposed else [*batch, rows, columns]
        dims = [*range(len(batch)), *([-1, -2] if transposed else [-2, -1])]
        return tensor(f"{name}_in", shape, dtype, **keys), node(name, "permute", f"{name}_in", dims=dims)

    a, a_view = operand("a", m, k, a_transposed)
    b, b_view = operand("b", k, n, b_transposed, constant=constant)
    return graph([a, b], [a_view, b_view, node("y", "matmul", "a", "b")], **more)


def split_heads(size):
    """The columns are two dimensions of the output."""
    return graph(
        [tensor("x", [2, 9, 40]), tensor("w", [40, 3 * size], constant=True), tensor("bias", [3 * size])],
        [
            node("p", "matmul", "x", "w"),
            node("q", "add", "p", "bias"),
            node("heads", "reshape", "q", shape=[2, 9, 3, size]),
            node("y", "permute", "heads", dims=[0, 2, 1, 3]),
        ],
    )


def merge_heads(size):
    """The depth is two dimensions of the left operand."""
    return graph(
        [tensor("x", [2, 3, 9, size]), tensor("w", [3 * size, 50], constant=True)],
        [
            node("tokens", "permute", "x", dims=[0, 2, 1, 3]),
            node("a", "reshape", "tokens", shape=[2, 9, 3 * size]),
            node("y", "matmul", "a", "w"),
        ],
    )


def quantised(m):
    return graph(
        [
            tensor("x", [m, 75]),
            tensor("w", [45, 75], "i8", constant=True),
            tensor("scale", [45, 1], constant=True),
        ],
        [
            node("real", "mul", "w", "scale"),
            node("b", "permute", "real", dims=[1, 0]),
            node("y", "matmul", "x", "b"),
        ],
    )


def prologues(m, dtype):
    """exp(0) is not 0, so a lane past the depth would show."""
    return graph(
        [tensor("x", [m, 37], dtype), tensor("w", [21, 37], dtype)],
        [
            node("a", "exp", "x"),
            node("e", "exp", "w"),
            node("b", "permute", "e", dims=[1, 0]),
            node("y", "matmul", "a", "b"),
        ],
    )


def attention(batch, length, keys, dtype="f32", *, heads=3, shared=False, between=(), outputs=("y",), **more):
    """`between` turns the scores `s` into the logits `l`."""
    key_heads = 1 if shared else heads
    return graph(
        [
            tensor("q_in", [batch, length, heads, 12], dtype),
            tensor("k", [batch, key_heads, 12, keys], dtype),
            tensor("v", [batch, key_heads, keys, 20], dtype),
            tensor("mask", [batch, 1, length, keys], dtype),
        ],
        [
            node("q", "permute", "q_in", dims=[0, 2, 1, 3]),
            node("s", "matmul", "q", "k"),
            *(between or [node("l", "add", "s", "mask")]),
            node("p", "softmax", "l", dim=-1),
            node("y", "matmul", "p", "v"),
        ],
        outputs,
        **more,
    )


OPS = {
    "attention": attention(2, 17, 29),
    "attention_bf16": attention(2, 17, 30, "bf16"),
    "attention_shared_keys": attention(2, 10, 21, "f16", shared=True),
    "attention_in_row_blocks": attention(1, 192, 40, heads=1),
    "attention_with_weights": attention(2, 9, 33, outputs=("y", "p")),
    "attention_across_heads": attention(
        2,
        9,
        33,
        between=[
            node("first", "slice", "s", dim=1, end=1),
            node("rest", "slice", "s", dim=1, start=1),
            node("l", "cat", "rest", "first", dim=1),
        ],
    ),
    "edges": linear(29, 83, 47),
    "several_blocks": linear(203, 150, 300),
    "prepared": linear(101, 200, 270, constant=True),
    "prepared_transposed": linear(13, 70, 150, constant=True, b_transposed=True),
    "both_transposed": linear(37, 50, 41, a_transposed=True, b_transposed=True),
    "one_row": linear(1, 333, 101, constant=True),
    "few_rows": linear(3, 300, 133),
    "few_rows_transposed": linear(7, 45, 133, b_transposed=True),
    "long_dots": linear(2, 9, 20000, b_transposed=True),
    "one_column": linear(77, 1, 53),
    "few_columns_transposed": linear(300, 3, 90, a_transposed=True),
    "batched": linear(17, 24, 33, batch=(3, 5), b_transposed=True),
    "batched_prepared": linear(9, 40, 20, batch=(3,), constant=True),
    "bf16": linear(19, 70, 66, "bf16", constant=True),
    "bf16_odd_depth": linear(19, 35, 301, "bf16", a_transposed=True, b_transposed=True),
    "bf16_one_row": linear(1, 50, 77, "bf16", constant=True, b_transposed=True),
    "f16": linear(10, 50, 45, "f16", constant=True),
    "f64": linear(14, 27, 140, "f64", b_transposed=True),
    "i32": linear(11, 37, 19, "i32"),
    "i64": linear(2, 19, 23, "i64", b_transposed=True),
    "split_whole_heads": split_heads(16),
    "split_odd_heads": split_heads(12),
    "merge_whole_heads": merge_heads(16),
    "merge_odd_heads": merge_heads(12),
    "quantised_one_row": quantised(1),
    "quantised": quantised(20),
    "prologues_thin": prologues(2, "f32"),
    "prologues_bf16": prologues(18, "bf16"),
    "accumulate_in_place": graph(
        [tensor("a", [25, 290], strides=[300, 1]), tensor("b", [290, 40]), tensor("c", [25, 40])],
        [node("p", "matmul", "a", "b"), node("y", "add", "p", "c"), node("z", "relu", "y")],
        [{"name": "y", "into": "c"}, {"name": "z", "strides": [1, 25]}],
    ),
    "embedded_rows": graph(
        [tensor("table", [50, 33]), tensor("ids", [21], "i64"), tensor("w", [33, 40], constant=True)],
        [node("a", "index_select", "table", "ids", dim=0), node("y", "matmul", "a", "w")],
    ),
    "joined_weights": graph(
        [tensor("x", [12, 30]), tensor("u", [30, 21], constant=True), tensor("v", [30, 40], constant=True)],
        [node("b", "cat", "u", "v", dim=1), node("y", "matmul", "x", "b")],
    ),
    "shared_heads": graph(
        [tensor("q", [2, 3, 10, 24]), tensor("k", [2, 1, 24, 31])], [node("y", "matmul", "q", "k")]
    ),
    "two_layers": graph(
        [tensor("x", [15, 40]), tensor("u", [40, 70], constant=True), tensor("v", [70, 30], constant=True)],
        [node("p", "matmul", "x", "u"), node("h", "gelu", "p"), node("y", "matmul", "h", "v")],
    ),
}

RANGES = {"min": 0, "max": 300}
SYMBOLIC_OPS = {
    "attention": attention(2, "M", "N", symbols={"M": RANGES, "N": {"min": 1, "max": 300}}),
    "attention_batches": attention("B", 5, "N", symbols={name: {"min": 1, "max": 300} for name in "BN"}),
    "rows": linear("M", 70, 50, constant=True, symbols={"M": RANGES}),
    "all": linear("M", "N", "K", symbols={"M": RANGES, "N": RANGES, "K": RANGES}),
    "all_bf16": linear(
        "M", "N", "K", "bf16", b_transposed=True, symbols={"M": RANGES, "N": RANGES, "K": RANGES}
    ),
}
