"""Attention, spelt in the ways that models spell it. Each graph must become one blocked stage."""

from product_ops import graph, node, tensor

LEAST = -3.4028234663852886e38
OPEN = {"M": {"min": 1, "max": 400}, "N": {"min": 1, "max": 700}}


def places(rows, keys):
    """`i` is a query's place among the keys, if the queries are the last of those, and `j` a key's."""
    return [
        node("row", "arange", start=f"{keys}-{rows}", end=keys),
        node("i", "reshape", "row", shape=[rows, 1]),
        node("j", "arange", end=keys),
        node("behind", "sub", "i", "j"),
    ]


CAUSAL = [node("seen", "le", "j", "i"), node("l", "where", "seen", "s", "-inf")]
WINDOW = [
    node("past", "le", "j", "i"),
    node("near", "lt", "behind", 45),
    node("seen", "logical_and", "past", "near"),
    node("l", "where", "seen", "s", "-inf"),
]
LEAST_FLOAT = [
    node("seen", "le", "j", "i"),
    node("late", "ge", "j", 150),
    node("both", "logical_and", "seen", "late"),
    node("bias", "where", "both", 0.0, LEAST),
    node("l", "add", "s", "bias"),
]
CAPPED_WITH_SLOPE = [
    node("capped", "tanh", "s"),
    node("slope", "mul", "behind", -0.01),
    node("l", "add", "capped", "slope"),
]
SOFTMAX = [node("p", "softmax", "l", dim=-1)]
BLANKED_NAN = [
    node("soft", "softmax", "l", dim=-1),
    node("lost", "isnan", "soft"),
    node("p", "where", "lost", 0.0, "soft"),
]
SAFE_SOFTMAX = [
    node("soft", "softmax", "l", dim=-1),
    node("hidden", "eq", "l", "-inf"),
    node("blind", "all", "hidden", dim=-1, keepdim=True),
    node("p", "where", "blind", 0.0, "soft"),
]


def attention(rows, keys, dtype="f32", *, groups=(2, 1), widths=(16, 24), mask=None, **parts):
    """`between` turns the scores `s` into the logits `l`, and `weigh` those into the weights `p`."""
    (key_heads, group), (depth, columns) = groups, widths

    def repeated(name, width):
        return [
            node(f"{name}_5d", "reshape", f"{name}_in", shape=[key_heads, 1, keys, width]),
            node(f"{name}_all", "expand", f"{name}_5d", shape=[key_heads, group, keys, width]),
            node(name, "reshape", f"{name}_all", shape=[key_heads * group, keys, width]),
        ]

    inputs = [
        tensor("q_in", [rows, key_heads * group, depth], dtype),
        tensor("k_in", [key_heads, keys, depth], dtype, **parts.get("key_layout", {})),
        tensor("v_in", [key_heads, keys, columns], dtype, **parts.get("value_layout", {})),
        *([mask] if mask else []),
    ]
    nodes = [
        node("q", "permute", "q_in", dims=[1, 0, 2]),
        *repeated("k", depth),
        *repeated("v", columns),
        node("turned", "permute", "k", dims=[0, 2, 1]),
        node("dots", "matmul", "q", "turned"),
        node("s", "mul", "dots", 0.7),
        *places(rows, keys),
        *parts.get("between", [node("l", "mul", "s", 2)]),
        *parts.get("weigh", SOFTMAX),
        node("heads", "matmul", "p", "v"),
        node("tokens", "permute", "heads", dims=[1, 0, 2]),
        node("y", "reshape", "tokens", shape=[rows, -1]),
    ]
    used = {name: OPEN[name] for name in (rows, keys) if name in OPEN}
    return graph(inputs, nodes, **({"symbols": used} if used else {}))


BY_FLAGS = [node("l", "where", "mask", "s", "-inf")]
BY_LENGTH = [node("seen", "lt", "j", "mask"), node("l", "where", "seen", "s", "-inf")]

OPS = {
    "plain": attention(50, 300),
    "odd_widths": attention(31, 77, widths=(13, 37)),
    "causal": attention(200, 330, between=CAUSAL),
    "more_queries_than_keys": attention(90, 50, between=CAUSAL, weigh=SAFE_SOFTMAX),
    "window": attention(310, 310, groups=(1, 3), between=WINDOW),
    "least_float": attention(280, 280, groups=(1, 1), between=LEAST_FLOAT),
    "capped_with_slope": attention(40, 140, between=CAPPED_WITH_SLOPE),
    "flags": attention(33, 70, mask=tensor("mask", [33, 70], "bool"), between=BY_FLAGS, weigh=BLANKED_NAN),
    "bias_bf16": attention(
        45, 270, "bf16", mask=tensor("mask", [2, 45, 270], "bf16"), between=[node("l", "add", "s", "mask")]
    ),
    "causal_f16": attention(70, 70, "f16", groups=(2, 2), between=CAUSAL, weigh=SAFE_SOFTMAX),
    "one_query": attention(1, 2100, groups=(1, 1), widths=(64, 80)),
    "grouped_decoding": attention(1, 1300, groups=(2, 7), widths=(20, 12)),
    "decoding_bf16": attention(2, 900, "bf16", groups=(1, 2), between=CAUSAL),
    "cache_with_room": attention(
        1, 1500, groups=(2, 4), mask=tensor("mask", [1], "i64", range=[1, 1500]), between=BY_LENGTH
    ),
    "turned_cache": attention(
        3, 100, key_layout={"strides": [1600, 1, 100]}, value_layout={"strides": [2400, 1, 100]}
    ),
    "open_lengths": attention("M", "N", groups=(2, 3), between=CAUSAL, weigh=SAFE_SOFTMAX),
    "no_softmax": attention(
        140, 290, between=[node("seen", "le", "j", "i")], weigh=[node("p", "where", "seen", "s", 0.0)]
    ),
}
