"""Runs the PTX that NVRTC makes, as NVIDIA's "Parallel Thread Execution ISA" describes each instruction.

It shares nothing with the emulator, which never sees the inline PTX. Only what our kernels use is here.
"""

import math
import operator
import re
from collections import deque

import ml_dtypes
import numpy as np

LANES = 32
FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


# Section "Matrix Fragments for mma.m16n8k16 with floating point type": the row and column of element i in a
# lane, whose group is lane >> 2 and whose place in that group is lane % 4.
def place_in_a(group, place, i):
    return group if 0 <= i < 2 or 4 <= i < 6 else group + 8, place * 2 + (i & 1) + (0 if i < 4 else 8)


def place_in_b(group, place, i):
    return place * 2 + (i & 1) + (0 if i < 2 else 8), group


def place_in_c(group, place, i):
    return group if i < 2 else group + 8, place * 2 + (i & 1)


def width(kind):
    return 1 if kind == "pred" else int(re.sub(r"\D", "", kind))


def decode(bits, kind):
    bits &= (1 << width(kind)) - 1
    if kind in FLOATS:
        return float(np.array(bits, f"u{width(kind) // 8}").view(FLOATS[kind]))
    return bits - (bits >> (width(kind) - 1) << width(kind)) if kind[0] == "s" else bits


def encode(value, kind):
    if kind in FLOATS:
        return int(np.array(value).astype(FLOATS[kind]).view(f"u{width(kind) // 8}"))
    return int(value) & ((1 << width(kind)) - 1)


def multiply_fragments(offers, kind):
    def matrix(shape, place_of, elements):
        whole = np.full(shape, np.nan)
        for lane, offer in enumerate(offers):
            for i, value in enumerate(elements(offer)):
                whole[place_of(lane >> 2, lane % 4, i)] = value
        return whole

    def halves(registers):
        return [decode(register >> shift, kind) for register in registers for shift in (0, 16)]

    a = matrix((16, 16), place_in_a, lambda offer: halves(offer[0]))
    b = matrix((16, 8), place_in_b, lambda offer: halves(offer[1]))
    d = a @ b + matrix((16, 8), place_in_c, lambda offer: [decode(bits, "f32") for bits in offer[2]])
    return [[encode(d[place_in_c(lane >> 2, lane % 4, i)], "f32") for i in range(4)] for lane in range(LANES)]


def share_matrices(rows, transposed):
    """ldmatrix: each eight lanes name a matrix's rows, and each four lanes then get one row, a word each."""
    matrices = np.frombuffer(b"".join(rows), "<u2").reshape(4, 8, 8)
    matrices = matrices.transpose(0, 2, 1) if transposed else matrices
    return np.ascontiguousarray(matrices).view("<u4").reshape(4, LANES).T.tolist()


ARITHMETIC = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "xor")},
    **{"and": operator.and_, "or": operator.or_, "not": operator.invert},
    **dict.fromkeys(["mad", "fma"], lambda a, b, c: a * b + c),
    **dict.fromkeys(["mov", "cvta"], lambda a: a),
    "min": lambda a, b: b if a != a or b < a else a,
    "max": lambda a, b: b if a != a or b > a else a,
    "div": lambda a, b: np.float64(a) / b if isinstance(a, float) else math.trunc(a / b),
    "rcp": lambda a: 1 / np.float64(a),
    "ex2": np.exp2,
    "bfi": lambda field, base, at, count: base ^ ((base ^ (field << at)) & (((1 << count) - 1) << at)),
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


class Thread:
    def __init__(self, memory, names):
        self.memory, self.names = memory, names
        self.open_copies, self.copy_groups = [], deque()

    def bits(self, operand):
        if isinstance(operand, list):
            return [self.bits(one) for one in operand]
        if operand[0] == "[":
            return sum(self.bits(part) for part in operand[1:-1].split("+"))
        if operand in self.names:
            return self.names[operand]
        return int(operand[2:], 16) if operand.startswith("0f") else int(operand, 0)

    def read(self, operand, count):
        address = self.bits(operand)
        assert address % count == 0, "misaligned"
        return bytes(self.memory[address : address + count])

    def run(self, program, labels):
        """Yields None at a barrier, and else a function of the whole warp's offers with its own offer."""
        counter = 0
        while True:
            guard, (name, *qualifiers), operands = program[counter]
            counter += 1
            if guard and bool(self.names[guard.lstrip("!")]) == guard.startswith("!"):
                continue
            if name == "ret":
                return
            if name == "bra":
                counter = labels[operands[0]]
            elif name == "bar":
                yield None
            elif name in ("mma", "ldmatrix", "shfl"):
                results = yield self.offer(name, qualifiers, operands)
                self.names |= zip(np.atleast_1d(operands[0]).tolist(), results, strict=False)
            elif name in ("ld", "st", "cp"):
                getattr(self, name)(qualifiers, *operands)
            elif isinstance(operands[0], list):
                part = width(qualifiers[-1]) // len(operands[0])
                for i, half in enumerate(operands[0]):
                    self.names[half] = self.bits(operands[1]) >> (i * part) & ((1 << part) - 1)
            else:
                self.names[operands[0]] = self.compute(name, qualifiers, self.bits(operands[1:]))

    def offer(self, name, qualifiers, operands):
        if name == "mma":
            assert qualifiers[:6] == ["sync", "aligned", "m16n8k16", "row", "col", "f32"]
            return lambda offers: multiply_fragments(offers, qualifiers[6]), self.bits(operands[1:])
        if name == "ldmatrix":
            assert {"m8n8", "x4", "b16"} <= set(qualifiers)
            return lambda rows: share_matrices(rows, "trans" in qualifiers), self.read(operands[1], 16)
        assert "bfly" in qualifiers
        value, distance = self.bits(operands[1:3])
        return lambda values: [[values[lane ^ distance], 1] for lane in range(LANES)], value

    def ld(self, qualifiers, to, address):
        registers, kind = np.atleast_1d(to).tolist(), qualifiers[-1]
        if "param" in qualifiers:
            self.names[to] = self.bits(address)
            return
        values = np.frombuffer(self.read(address, len(registers) * width(kind) // 8), f"<u{width(kind) // 8}")
        for register, bits in zip(registers, values.tolist(), strict=True):
            self.names[register] = decode(bits, kind) if kind[0] == "s" else bits

    def st(self, qualifiers, address, values):
        size = width(qualifiers[-1])
        words = [bits % (1 << size) for bits in self.bits(np.atleast_1d(values).tolist())]
        data = np.array(words, f"<u{size // 8}").tobytes()
        self.read(address, len(data))
        self.memory[self.bits(address) : self.bits(address) + len(data)] = data

    def cp(self, qualifiers, *operands):
        """A copy lands only when its group is waited for. What the source lacks of its size is zeros."""
        if "commit_group" in qualifiers:
            self.copy_groups.append(self.open_copies)
            self.open_copies = []
        elif "wait_group" in qualifiers:
            while len(self.copy_groups) > int(operands[0]):
                for address, data in self.copy_groups.popleft():
                    self.memory[address : address + len(data)] = data
        else:
            to, _, size, source_size = self.bits(list(operands))
            self.open_copies.append((to, self.read(operands[1], size)[:source_size].ljust(size, b"\0")))

    @staticmethod
    def compute(name, qualifiers, inputs):
        kind = result_kind = qualifiers[-1]
        if isinstance(inputs[0], list):
            part = width(kind) // len(inputs[0])
            return sum(bits % (1 << part) << (i * part) for i, bits in enumerate(inputs[0]))
        if name == "selp":
            return inputs[0 if inputs[2] else 1]
        values = [decode(bits, kind) for bits in inputs]
        if name == "setp":
            if any(value != value for value in values):
                return int(qualifiers[0] == "nan" or qualifiers[0].endswith("u"))
            return int(qualifiers[0] != "nan" and COMPARISONS[qualifiers[0][:2]](*values))
        if name == "cvt":
            [value] = values
            return encode(
                np.nan_to_num(np.clip(value, 0, 1)) if "sat" in qualifiers else value, qualifiers[-2]
            )
        if name in ("shl", "shr"):
            return encode(values[0] << inputs[1] if name == "shl" else values[0] >> inputs[1], kind)
        if name == "bfe":
            return encode(decode(inputs[0] >> inputs[1], f"{kind[0]}{inputs[2]}"), kind)
        if "wide" in qualifiers:
            result_kind = f"{kind[0]}{2 * width(kind)}"
            values[2:] = inputs[2:]
        if name == "mov":
            return inputs[0] % (1 << width(kind))
        value = ARITHMETIC[name](*values)
        if "rm" in qualifiers and float(np.float32(value)) > value:
            value = np.nextafter(np.float32(value), np.float32(-np.inf))
        return encode(value >> width(kind) if "hi" in qualifiers else value, result_kind)


def parse(entry):
    body = re.sub(r"//.*|\.(reg|pragma) .*?;", "", entry[entry.index("{") :])
    program, labels = [], {}
    for label, guard, name, rest in re.findall(r"(\$\w+):|(?:@(\S+)\s+)?([a-z][\w.]*)([^;]*);", body):
        if label:
            labels[label] = len(program)
            continue
        operands = [
            re.findall(r"[%\w]+", text) if text[0] == "{" or "|" in text else text
            for text in re.findall(r"\{.*?\}|[^,\s]+", rest)
        ]
        program.append((guard, name.split("."), operands))
    return program, labels


def run_to_barrier(warp):
    """Returns whether the warp has more to do."""
    replies = [None] * LANES
    while True:
        requests = []
        for thread, reply in zip(warp, replies, strict=True):
            try:
                requests.append(thread.send(reply))
            except StopIteration:
                requests.append("ended")
        if all(request in (None, "ended") for request in requests):
            return None in requests
        replies = requests[0][0]([offer for _, offer in requests])


def launch(entry, blocks, tensors):
    """Runs a kernel whose parameters are its tiling, which it does not read, and then these arrays."""
    shared_bytes = 256 << 10
    memory = bytearray(b"\xff" * shared_bytes)
    names = {"_ZN2at21dynamic_shared_memoryE": 0}
    parameters = re.findall(r"\.param .*?(\w+_param_\d+)", entry[: entry.index("{")])[1:]
    for parameter, tensor in zip(parameters, tensors, strict=True):
        names[parameter] = len(memory)
        memory += tensor.tobytes() + b"\xff" * (256 - tensor.nbytes % 256)
    program, labels = parse(entry)
    count = int(re.search(r"\.maxntid (\d+)", entry)[1])
    with np.errstate(all="ignore"):
        for block in range(blocks):
            places = [names | {"%tid.x": thread, "%ctaid.x": block} for thread in range(count)]
            threads = [Thread(memory, own).run(program, labels) for own in places]
            warps = [threads[first : first + LANES] for first in range(0, count, LANES)]
            while warps := [warp for warp in warps if run_to_barrier(warp)]:
                pass
    return [
        np.frombuffer(memory, tensor.dtype, tensor.size, names[parameter]).reshape(tensor.shape)
        for parameter, tensor in zip(parameters, tensors, strict=True)
    ]
