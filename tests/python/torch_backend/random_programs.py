"""Random PyTorch programs, as source text. Each statement is tried in eager as it is drawn."""

import math
import random
import re
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

CALLS = (0, 1)
FLOATS = ("f32", "f32", "f32", "f32", "f16", "bf16", "f64")
OTHERS = ("i64", "i64", "i32", "i8", "u8", "boolean")
SPECIALS = (math.inf, -math.inf, math.nan, -0.0, 0.0, 300.0, -300.0, 60000.0, 41.0)

# In a template, x is any value and y one that broadcasts with it; f and g are such values that are floats.
# c is a number, d a dimension of x, t a dtype and w a weight.
VIEWS = """{x}.transpose(0, -1); {x}[1:]; {x}[..., ::2]; {x}[-1]; {x}[..., 0]; {x}.unsqueeze({d})
    {x}.flatten(); {x}.view(-1, {x}.shape[-1]); {x}.chunk(2, {d})[1]; {x}[:1].expand_as({x}); {x}.detach()
    {x}.diagonal(); {x}.narrow({d}, 1, 2); {x}.unfold({d}, 2, 2); {x}.squeeze(); {x}.movedim({d}, 0)"""
# These are rounded correctly, and so give eager's very bits.
EXACT = """{x} + {y}; {x} - {y}; {x} * {y}; {x} * {x}; {x} / {y}; {x} + {c}; {c} - {x}; {x} * {c}; {x} / {c}
    -{x}; {f}.reciprocal(); {x}.to({t}); {x}.clone(); {x}.contiguous(); {x}.flip({d}); {x}.roll(1, {d})
    {x}.tril(); torch.cat([{x}, {y}], {d}); torch.stack([{x}, {y}], {d}); F.pad({x}, (1, 2), value={c})
    {x}.repeat_interleave(2, {d}); {x}.index_select({d}, torch.arange(3) % 2); {x}[torch.arange(-2, 1)]
    {x} + torch.arange({x}.shape[-1]); {x} * {x}.shape[0]; torch.full_like({x}, {c}); {x}.sort({d})[0]
    F.pad({x}, (-1, 1)); {x}.repeat(2, 1, 1); F.embedding(torch.arange(3) % 2, {x})
    {x}.select_scatter({y}[0], 0, -1)"""
# These jump or have a kink, so they are given only values that have eager's very bits.
STEPS = """{x} > {y}; {x} == {y}; {x} <= {c}; {x} != {c}; {f}.isinf(); {f}.isnan(); {f}.isfinite()
    {f}.nan_to_num(1, 2, 3); {f}.floor(); {f}.round(); {f}.trunc(); {x}.sign(); {x}.abs(); {x}.relu()
    {x}.bool(); {x}.logical_xor({y}); {x}.clamp(min={c}); {x}.clamp(-1, 2); torch.maximum({x}, {y})
    torch.where({x} > {c}, {x}, {y}); {x}.masked_fill({y} < 0, {c}); {x}.amax({d}, keepdim=True)
    {x}.min({d})[0]; {x}.argmax({d}); {x}.any({d}); {f}.nan_to_num().clamp(-99, 99).long(); {x} % 3; {x} // 2
    {x}.fmod(-2); {x} - {x}.amax({d}, keepdim=True); {x}.gather({d}, ({y} > 0).long())
    F.leaky_relu({f}, 0.25); F.hardtanh({f}); {f} % {g}; {f} // {g}; {x}.clamp({y}, -{y})
    {x}.div({c}, rounding_mode="trunc"); {x}.max({d})[1]; {x}.all(); torch.where({x} < {y}, {c}, 1)"""
SMOOTH = """{f}.tanh(); {f}.sigmoid(); {f}.clamp(-9, 9).exp(); {f}.abs().sqrt(); ({f} * {f} + 1).log()
    F.gelu({f}); ({f} * {f} + 1).rsqrt(); F.silu({f}); F.softplus({f}); {f}.erf(); {x} ** 2; {f} ** 3
    torch.add({x}, {y}, alpha=2); torch.addcmul({f}, {g}, {f}, value=0.5); torch.lerp({f}, {g}, 0.25)
    torch.logaddexp({f}, {g}); {x}.sum({d}); {x}.sum(); {f}.mean({d}, keepdim=True); {f}.var({d})
    {x}.cumsum({d}); {f}.softmax({d}); {f}.log_softmax({d}); {f}.logsumexp({d})
    F.layer_norm({f}, {f}.shape[-1:]); F.rms_norm({f}, {f}.shape[-1:], eps=0.01); {f} @ {g}.mT
    F.scaled_dot_product_attention({f}[None, None], {g}[None, None], {g}[None, None])
    F.scaled_dot_product_attention({f}[None], {g}[None], {g}[None], is_causal=True); F.elu({f}); {f}.sin()
    ({f}.abs() + 1).log2(); {f}.clamp(-9, 9).expm1(); 2 ** {f}.clamp(-9, 9); {x}[:3].prod(0)
    F.group_norm({f}, 2); F.batch_norm({f}, None, None, training=True); F.normalize({f}, dim={d}, eps=0.01)
    F.mse_loss({f}, {g}); checkpoint(lambda x: (x * 3).softmax({d}), {f}, use_reentrant=False)"""
WITH_WEIGHT = "F.linear({f}.to({w}.dtype), {w}); F.linear({f}.to({w}.dtype), {w}, {w}[:, 0]); {f} * {w}[1]"
UPDATES = """{x}.add_({y}); {x}.mul_({c}); {x}.sub_({c}); {x}.copy_({y}); {x}.neg_(); {x}.zero_()
    {x}[0] = {c}; {x}[1:] += {y}[:-1].clone(); {x}[..., 1] = {y}[..., 0]
    {x}[torch.arange(2)] = {y}[:2].clone(); {x}.mul_({y}); {x}.copy_({x}.flip({d}))
    {x}.index_add_(0, torch.arange(2), {y}[:2].clone()); {x}[::2].mul_(2); {x}.unsqueeze(0).mT.add_({c})
    {x}.diagonal().fill_({c}); {x}.div_({c}); {x}.split(2, {d})[-1].zero_()"""
EDITS = """{w}.data[1].zero_(); {w}.data[{w}.shape[0] // 2, 1] += 8; {w}.data = {w}.data * 2; {w}.data.neg_()
    {w}.detach()[-1, -1] = 4; {w}.share_memory_().data[2] = 1"""


def _templates(text):
    return [one.strip() for one in re.split("[;\n]", text)]


def data(seed, shape, dtype, special=False):
    """Multiples of 1/4, so that ties and zeros are common."""
    generator = torch.Generator().manual_seed(seed)
    values = torch.randint(-12, 13, shape, generator=generator)
    if not dtype.is_floating_point:
        return values > 0 if dtype == torch.bool else values.to(dtype)
    picks = torch.randint(0, 8 * len(SPECIALS), shape, generator=generator)
    specials = torch.tensor(SPECIALS)[picks % len(SPECIALS)]
    return torch.where((picks < len(SPECIALS)) & special, specials, values / 4).to(dtype)


def namespace(wide=False):
    """What a program's text may name. If `wide`, every float is f64."""
    floats = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
    others = {
        "i64": torch.int64,
        "i32": torch.int32,
        "i8": torch.int8,
        "u8": torch.uint8,
        "boolean": torch.bool,
    }
    names = {"__name__": __name__, "torch": torch, "F": F, "data": data, "checkpoint": checkpoint}
    return names | others | (dict.fromkeys(floats, torch.float64) if wide else floats)


@dataclass
class Program:
    seed: int
    trains: bool
    is_dynamic: bool
    #: Whether arguments may overlap, which can send a whole graph to PyTorch.
    shares_memory: bool
    weights: dict[str, str] = field(default_factory=dict)
    arguments: dict[str, str] = field(default_factory=dict)
    edits: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    def text(self):
        """`calls` yields the arguments of each call of `program`."""
        names = ", ".join([*self.arguments, *self.weights])
        lines = [
            f"def calls_{self.seed}():",
            *(f"    {name} = {value}" for name, value in self.weights.items()),
            f"    for call, n in enumerate({self.sizes()}):",
            *(f"        {name} = {value}" for name, value in self.arguments.items()),
            f"        yield [{names}]",
            *(f"        {edit}" for edit in self.edits),
            f"def program_{self.seed}({names}):",
            *(f"    {statement}" for statement in self.statements),
            f"    return [{', '.join(self.results)}]",
        ]
        return "\n".join(lines)

    def sizes(self):
        return (6, 11) if self.is_dynamic else (6, 6)


class _Drawer:
    def __init__(self, program):
        self.program = program
        self.random = random.Random(program.seed)
        self.scopes = [namespace() | {"call": call, "n": program.sizes()[call]} for call in CALLS]
        self.values = []
        self.inexact_memory = set()
        self.unread = []

    def tensor(self, name):
        return self.scopes[-1][name]

    def memory(self, name):
        return self.tensor(name).untyped_storage().data_ptr()

    def try_line(self, line):
        try:
            for scope in self.scopes:
                exec(line, scope)
        except (RuntimeError, IndexError, TypeError, ValueError, ZeroDivisionError):
            return False
        return True

    def draw_arguments(self):
        pick, program = self.random.choice, self.program
        width, special = pick((4, 4, 17, 64)), self.random.random() < 0.35
        shape = pick((["n", width], ["n", width], [2, "n", width], [width, width]))
        main = pick(FLOATS)
        for index in range(pick((2, 2, 3))):
            is_like_first = index == 0 or (index == 1 and program.shares_memory)
            dtype = main if is_like_first else pick((main, main, pick(FLOATS), pick(OTHERS)))
            own = shape if is_like_first else pick((shape, shape, shape, shape[1:], [*shape[:-1], 1], []))
            sizes = "[" + ", ".join(map(str, own)) + "]"
            value = f"data({program.seed * 16 + index * 2} + call, {sizes}, {dtype}, {special})"
            if index == 1 and program.shares_memory:
                view = pick(("a0[:]", "a0.detach()", "a0[:1]", "a0[..., -1:]", "a0[-1]"))
                apart = view.replace("a0", value)
                value = pick((view, f"{view} if call else {apart}", f"{apart} if call else {view}"))
            elif len(own) > 1 and self.random.random() < 0.25:
                value += pick((".mT.contiguous().mT", ".repeat_interleave(2, -1)[..., ::2]"))
            if program.trains and dtype in FLOATS and (index == 0) != program.shares_memory:
                value = f"({value}).requires_grad_()"
            program.arguments[f"a{index}"] = value
        if self.random.random() < 0.3 or (program.trains and program.shares_memory):
            values = f"data({program.seed * 16 + 8}, [{pick((width, 80))}, {width}], {main})"
            program.weights["w"] = f"torch.nn.Parameter({values}, requires_grad={program.trains})"
            program.edits.append(pick(_templates(EDITS)).format(w="w"))
        for name, value in (program.arguments | program.weights).items():
            assert self.try_line(f"{name} = {value}")
        self.values = list(program.arguments)

    def draw_statement(self):
        pick, program = self.random.choice, self.program
        kinds = [VIEWS, EXACT, STEPS, SMOOTH, UPDATES, WITH_WEIGHT]
        (kind,) = self.random.choices(
            kinds, (3, 5, 4, 4, 3 + 3 * program.shares_memory, 4 * len(program.weights))
        )
        template = pick(_templates(kind))
        usable = [
            name for name in self.values if kind != STEPS or self.memory(name) not in self.inexact_memory
        ]
        if "{f}" in template:
            usable = [name for name in usable if self.tensor(name).is_floating_point()]
        if not usable:
            return
        x, y = pick(usable[-2:] if self.random.random() < 0.6 else usable), pick(usable)
        if kind == UPDATES and self.memory(x) == self.memory(y) and "clone" not in template:
            y += ".clone()"  # eager does not define an update that overlaps its operand
        # Nor does it define a cast of a float that the integer cannot hold.
        dtype = pick(FLOATS if self.tensor(x).is_floating_point() else FLOATS + OTHERS)
        stores_float = (
            kind == UPDATES and "{y}" in template and self.tensor(y.split(".")[0]).is_floating_point()
        )
        if stores_float and not self.tensor(x).is_floating_point():
            return
        dim, number = (
            self.random.randrange(-1, max(self.tensor(x).dim(), 1)),
            pick((2, 3, -1, 0.5, 1.5, 0, 41, 256)),
        )
        text = template.format(x=x, f=x, y=y, g=y, d=dim, c=number, t=dtype, w="w")
        name = x if kind == UPDATES else f"v{len(program.statements)}"
        line = text if kind == UPDATES else f"{name} = {text}"
        if not self.try_line(line) or self.tensor(name).numel() > 50_000:
            return
        read = set(re.findall(r"\b[av]\d+\b", text))
        if kind in (SMOOTH, WITH_WEIGHT) or any(self.memory(one) in self.inexact_memory for one in read):
            self.inexact_memory.add(self.memory(name))
        program.statements.append(line)
        if kind != UPDATES:
            self.unread = [*(one for one in self.unread if one not in read), name]
            self.values.append(name)


def random_program(seed):
    """Eager may still refuse it, as when an update overwrites what a gradient needs."""
    chance = random.Random(-seed).random
    program = Program(seed, trains=chance() < 0.35, is_dynamic=chance() < 0.12, shares_memory=chance() < 0.12)
    drawer = _Drawer(program)
    drawer.draw_arguments()
    length = drawer.random.randint(3, 9)
    while len(program.statements) < length:
        drawer.draw_statement()
    program.results = list(dict.fromkeys([*drawer.unread, drawer.random.choice(drawer.values)]))
    return program
