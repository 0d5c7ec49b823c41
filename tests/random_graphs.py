"""Grows random graphs with awkward shapes. ONNX Runtime runs each new node, so every graph is valid."""

import math
from fractions import Fraction

import numpy as np
import onnx

from graphs import parse, reference, single, typed

SIZES = [0, 1, 1, 1, 2, 2, 3, 3, 3, 4, 5, 7, 13]
LARGEST = 4000
SPECIALS = [np.nan, np.inf, -np.inf, 0]
FILLS = [-np.inf, -np.inf, np.finfo(np.float32).min, -1e4, -4]
# A graph begins with one of these, so that even a few seeds have them all.
OPENINGS = ["add_float16_comparison", "add_integer_reduction", "add_masked_attention"]


class Builder:
    """A graph with an example of each value. Methods that begin with add_ return a node's type, inputs and attributes.

    Floats are small multiples of a quarter, and most operators keep them exact, so that a comparison or a rounding
    further on can't magnify a harmless difference. Those that don't are marked, and feed only smooth operators.
    """

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.model = parse("g () => () {}")
        self.values, self.feeds, self.inexact, self.shown = {}, {}, set(), set()
        # Values that no other node reads and no output shows, so that a fusion may take them.
        self.private = set()
        self.opening = getattr(self, OPENINGS[seed % len(OPENINGS)])
        self.has_specials = self.rng.random() < 0.4

    def build(self, nodes):
        """Returns a model, its feeds, and its outputs as its nodes give them one by one."""
        x = self.given(self.random([self.pick(SIZES[4:]) for _ in range(self.rng.integers(1, 4))], specials=False))
        self.grow(self.opening, x)
        self.given(self.random(self.shape()))
        makers = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        while len(self.model.graph.node) < nodes:
            recent = list(self.floats())
            x = self.pick(recent[-3:] if self.rng.random() < 0.7 else recent)
            self.grow(self.pick(makers), x)
        read = {name for node in self.model.graph.node for name in node.input}
        for name in (name for node in self.model.graph.node for name in node.output):
            if name not in read or name in self.shown or (self.rng.random() < 0.2 and name not in self.private):
                self.model.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
        return self.model, self.feeds, [self.values[output.name] for output in self.model.graph.output]

    def grow(self, maker, x):
        if made := maker(x, self.values[x]):
            self.append(*made)

    def floats(self):
        return {name: v for name, v in self.values.items() if v.dtype == np.float32 and name not in self.private}

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self):
        while math.prod(shape := [self.pick(SIZES) for _ in range(self.rng.integers(7))]) > LARGEST // 8:
            pass
        return shape

    def random(self, shape, specials=True):
        array = np.array(self.rng.integers(-8, 9, shape) / 4, np.float32)
        if specials and self.has_specials and array.size:
            array.flat[self.rng.integers(array.size)] = self.pick(SPECIALS)
        return array

    def given(self, array):
        """Adds an initialiser, or an input whose sizes are fixed or symbolic."""
        name, array = f"g{len(self.values)}", np.asarray(array)
        if self.feeds and self.rng.random() < 0.5:
            return self.constant(array)
        self.values[name] = array
        # ONNX's shape inference takes a list of integers of unknown length for an empty one.
        self.model.graph.input.append(typed(name, array, fixed=array.dtype == np.int64 or self.rng.random() < 0.5))
        self.feeds[name] = array
        return name

    def constant(self, array):
        name = f"g{len(self.values)}"
        self.values[name] = np.asarray(array)
        self.model.graph.initializer.append(onnx.numpy_helper.from_array(self.values[name], name))
        return name

    def integers(self, *values):
        return self.given(np.array(values, np.int64))

    def partner(self, array):
        """Returns a value that broadcasts with array: often one that is already in use."""
        tail = array.shape[self.rng.integers(array.ndim + 1) :]
        fitting = [name for name, v in self.floats().items() if v.shape in (array.shape, tail)]
        if self.rng.random() < 0.5:
            return self.pick(fitting)
        return self.given(
            self.random([self.pick([1, size, size]) if size != 1 else self.pick([1, 3]) for size in tail])
        )

    def axis(self, array):
        return int(self.rng.integers(-array.ndim, array.ndim))

    def append(self, op, inputs, attributes=None):
        attributes = attributes or {}
        result = self.run(op, inputs, attributes)
        inexact = op in ROUNDING or not self.inexact.isdisjoint(inputs)
        if result.size > LARGEST or (op in ABRUPT and inexact) or not is_small(result):
            return None
        name = self.record(op, inputs, result, **attributes)
        if inexact or not is_coarse(result):
            self.inexact.add(name)
        return name

    def record(self, op, inputs, result=None, **attributes):
        """Adds a node whatever its result is. Without one given, that is ONNX Runtime's."""
        name = f"v{len(self.values)}"
        self.values[name] = self.run(op, inputs, attributes) if result is None else result
        self.model.graph.node.append(onnx.helper.make_node(op, inputs, [name], **attributes))
        return name

    def run(self, op, inputs, attributes):
        model, feeds = single(op, [self.values[name] for name in inputs], fixed=True, **attributes)
        return reference(model).run(None, feeds)[0]

    def add_unary(self, x, array):
        return self.pick(["Abs", "Neg", "Relu", "Floor", "Round", "Sign", "Tanh", "Sigmoid", "Sin", "Erf"]), [x]

    def add_binary(self, x, array):
        return self.pick(["Add", "Sub", "Mul", "Min", "Max", "Div"]), self.pick([list, lambda v: v[::-1]])(
            [x, self.partner(array)]
        )

    def add_where(self, x, array):
        other = self.partner(array)
        condition = self.append(self.pick(["Less", "Equal", "GreaterOrEqual"]), [x, other])
        return condition and ("Where", [condition, other, x])

    def add_cast(self, x, array):
        types = [onnx.TensorProto.BOOL, *([onnx.TensorProto.INT32] if np.isfinite(array).all() else [])]
        narrow = self.append("Cast", [x], {"to": self.pick(types)})
        return narrow and ("Cast", [narrow], {"to": onnx.TensorProto.FLOAT})

    def add_float16_comparison(self, x, array):
        """One operator's result is rounded in the same way everywhere, so comparing it has one right answer."""
        if x in self.inexact or not array.ndim or not array.size or not np.isfinite(array).all():
            return None
        narrow = self.record("Cast", [x], to=onnx.TensorProto.FLOAT16)
        operand = self.given(self.rng.uniform(0.5, 3, array.shape[-1:]).astype(np.float16))
        p = self.record(self.pick(["Mul", "Div", "Add"]), [narrow, operand])
        if self.rng.random() < 0.3:
            other = self.given(self.values[p])
        else:
            other = self.record(self.pick(["ReduceMax", "ReduceMin"]), [p, self.integers(self.axis(array))])
            self.shown.add(self.pick([other, other, p]))
        holds = self.record(self.pick(["Equal", "Less", "GreaterOrEqual"]), self.pick([[p, other], [other, p]]))
        self.shown.add(holds)
        return "Cast", [holds], {"to": onnx.TensorProto.FLOAT}

    def add_integer_reduction(self, x, array):
        """The sums overflow and the results don't. ONNX Runtime's pass through floats, so these are Python's."""
        if x in self.inexact or not array.ndim or not array.size or not np.isfinite(array).all():
            return
        dtype, op, axis = self.pick([np.int32, np.int64]), self.pick(list(EXACT_REDUCTIONS)), self.axis(array)
        whole = self.record("Cast", [x], to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        limit = np.iinfo(dtype).max // (2 if op == "ReduceMean" else 1 + array.shape[axis])
        large = self.record("Add", [whole, self.given(self.rng.integers(-limit // 4, limit, array.shape, dtype))])
        result = np.apply_along_axis(lambda row: dtype(EXACT_REDUCTIONS[op](row.tolist())), axis, self.values[large])
        self.record(op, [large, self.integers(axis)], np.asarray(result), keepdims=0)
        return

    def add_masked_attention(self, x, array):
        """Masks choose or add, with fills that are finite or not, and may hide keys and values that aren't finite."""
        queries, keys, size = self.pick([1, 3, 5]), self.pick([3, 5, 7]), self.pick([4, 8])
        if array.ndim != 4 or not array.size or not np.isfinite(array).all():
            x = self.given(self.random([self.pick([1, 2]), 2, queries, size], specials=False))
        first, (batch, heads, queries, size) = len(self.values), self.values[x].shape
        k, v = (self.random([batch, heads, keys, size], specials=False) for _ in range(2))
        hidden = self.rng.integers(keys)
        k[:, :, hidden] = self.pick([1, 1, np.nan, np.inf, 2.0**100])
        v[:, :, hidden] = self.pick([1, 1, 1, np.nan])
        scores = self.record("MatMul", [x, self.record("Transpose", [self.given(k)], perm=[0, 1, 3, 2])])
        scores = self.record("Mul", [scores, self.constant(np.float32(0.5))])
        for _ in range(self.pick([1, 1, 2])):
            seen = self.rng.random(self.pick([(batch, 1, 1, keys), (queries, keys)])) < 0.7
            seen[..., hidden] = False
            seen, fill = self.given(seen), np.float32(self.pick(FILLS))
            if self.rng.random() < 0.6:
                scores = self.record("Where", [seen, scores, self.constant(fill)])
            else:
                bias = self.record("Where", [seen, self.constant(np.float32(0)), self.constant(fill)])
                scores = self.record("Add", [scores, bias])
        weights = self.record("Softmax", [scores], softmax(self.values[scores]))
        self.inexact.add(self.record("MatMul", [weights, self.given(v)]))
        self.private.update(list(self.values)[first:-1])

    def add_transpose(self, x, array):
        return array.ndim and ("Transpose", [x], {"perm": self.rng.permutation(array.ndim).tolist()})

    def add_reshape(self, x, array):
        sizes = self.rng.permutation(array.shape).astype(int).tolist()
        cut = self.rng.integers(len(sizes) + 1)
        shape = [*sizes[:cut], math.prod(sizes[cut:]) if array.size == 0 else -1][:6]
        return cut < 6 and ("Reshape", [x, self.integers(*shape)], {"allowzero": 1})

    def add_expand_to_a_shape(self, x, array):
        shape = self.append("Shape", [self.partner(array)])
        return shape and ("Expand", [x, shape])

    def add_slice(self, x, array):
        bounds = [self.pick([0, 1, 2, -1, -2, 99, -99]) for _ in range(2)]
        step = self.pick([1, 1, 2, -1, -3])
        return array.ndim and ("Slice", [x, *map(self.integers, [*bounds, self.axis(array), step])])

    def add_concat(self, x, array):
        if array.ndim:
            axis, shape = self.axis(array), list(array.shape)
            shape[axis] = self.pick(SIZES)
            return "Concat", [x, self.given(self.random(shape)), x][: self.pick([2, 3])], {"axis": axis}
        return None

    def add_pad(self, x, array):
        if array.ndim and array.size:
            axis = self.axis(array)
            pads = self.rng.integers(0, min(array.shape[axis], 3), 2)
            inputs = [x, self.integers(*pads), self.given(self.random([])), self.integers(axis)]
            return "Pad", inputs, {"mode": self.pick(["constant", "edge", "reflect", "wrap"])}
        return None

    def add_gather(self, x, array):
        if 0 < array.ndim < 6 and array.size:
            axis = self.axis(array)
            indices = self.rng.integers(-array.shape[axis], array.shape[axis], self.pick([(), (3,), (2, 2), (0,)]))
            return "Gather", [x, self.given(indices)], {"axis": axis}
        return None

    def add_scatter(self, x, array):
        if array.ndim and array.size:
            indices = self.rng.integers(array.shape[0], size=(self.pick([1, 5]), *array.shape[1:]))
            return (
                "ScatterElements",
                [x, self.given(indices), self.given(self.random(indices.shape))],
                {"reduction": "add"},
            )
        return None

    def add_reduce(self, x, array):
        # ONNX Runtime's extremes drop NaN or keep it by its position, and it mishandles negative axes of empty tensors.
        ops = ["ReduceSum", "ReduceL1", *(["ReduceMax", "ReduceMin"] if np.isfinite(array).all() else [])]
        axes = self.rng.permutation(array.ndim)[: self.rng.integers(1, 4)]
        return array.ndim and (self.pick(ops), [x, self.integers(*axes)], {"keepdims": self.pick([0, 1])})

    def add_along_rows(self, x, array):
        if array.ndim and array.size and np.isfinite(array).all():
            return self.pick(["Softmax", "LogSoftmax", "Hardmax"]), [x], {"axis": self.axis(array)}
        return None

    def add_cumulative_sum(self, x, array):
        flags = {"exclusive": self.pick([0, 1]), "reverse": self.pick([0, 1])}
        return array.ndim and ("CumSum", [x, self.given(self.axis(array))], flags)

    def add_product(self, x, array):
        if array.ndim and array.size:
            batch = self.pick([(), array.shape[-3:-2]])
            return "MatMul", [x, self.given(self.random([*batch, array.shape[-1], self.pick(SIZES[1:])]))]
        return None

    def add_convolution(self, x, array):
        if 3 <= array.ndim <= 5 and array.size and not self.has_specials:  # Padding times infinity is undefined.
            groups, spatial = self.pick([1, array.shape[1]]), array.ndim - 2
            weights = self.random([2 * groups, array.shape[1] // groups, *self.rng.integers(1, 4, spatial)])
            strides = self.rng.integers(1, 3, spatial).tolist()
            return "Conv", [x, self.given(weights)], {"group": groups, "pads": [1] * 2 * spatial, "strides": strides}
        return None

    def add_compress(self, x, array):
        if array.ndim:
            axis = self.axis(array)
            return "Compress", [x, self.given(self.rng.random(array.shape[axis]) < 0.7)], {"axis": axis}
        return None


EXACT_REDUCTIONS = {
    "ReduceMean": lambda row: math.trunc(Fraction(sum(row), len(row))),
    "ReduceL2": lambda row: math.isqrt(sum(x * x for x in row)),
    "ReduceL1": lambda row: sum(map(abs, row)),
}
ROUNDING = {"Tanh", "Sigmoid", "Sin", "Erf", "Softmax", "LogSoftmax"}
ABRUPT = {"Floor", "Round", "Sign", "Less", "Equal", "GreaterOrEqual", "Cast", "Hardmax", "Div"}


def softmax(x):
    """ONNX Runtime's drops NaN or keeps it by its position."""
    with np.errstate(all="ignore"):
        powers = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
        return np.float32(powers / powers.sum(-1, keepdims=True))


def is_small(array):
    return np.abs(array[np.isfinite(array)].astype(float)).max(initial=0) < 256


def is_coarse(array):
    scaled = array[np.isfinite(array)].astype(float) * 256
    return np.array_equal(scaled, scaled.round())
