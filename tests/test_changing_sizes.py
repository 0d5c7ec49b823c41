"""One session meets many sizes and integer inputs. A lowering that forgot a guard would reuse the wrong variant."""

import numpy as np
import pytest

from graphs import assert_agrees, single, typed

RUNS = 10


class Draws:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def size(self, low=1, high=9):
        return int(self.rng.integers(low, high))

    def ints(self, low, high, *shape):
        return self.rng.integers(low, high, shape)

    def floats(self, *shape):
        """None is a size of the draw's own."""
        return self.rng.standard_normal([self.size() if size is None else size for size in shape]).astype(np.float32)

    def image(self):
        return self.floats(1, 2, self.size(4, 12), self.size(4, 12))

    def boxes(self):
        count = self.size(1, 30)
        return [
            self.floats(2, count, 4),
            self.floats(2, 2, count),
            self.ints(0, 9, 1),
            np.float32([0.2]),
            self.floats(1),
        ]

    def heads(self):
        past, new = self.size(0, 5), self.size(1, 4)
        return [*(self.floats(2, h, new, 4) for h in (4, 2, 2)), None, *(self.floats(2, 2, past, 4) for _ in range(2))]


WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3]}
CASES = [
    ("Slice", lambda d: [d.floats(None, None), d.ints(-9, 9, 2), d.ints(-9, 9, 2), [1, 0], [1, -2]], {}),
    ("Pad", lambda d: [d.floats(5, d.size(4)), d.ints(-1, 3, 4)], {}),
    ("Pad", lambda d: [d.floats(5, d.size(4)), d.ints(0, 3, 4)], {"mode": "reflect"}),
    ("CenterCropPad", lambda d: [d.floats(None, None), d.ints(1, 9, 2)], {}),
    ("Tile", lambda d: [d.floats(None, None), d.ints(0, 3, 2)], {}),
    ("Expand", lambda d: [d.floats(1, 3), [d.size(0, 3), d.size(0, 3), 2 * d.size(0, 2) + 1]], {}),
    ("Reshape", lambda d: [d.floats(None, 12), [d.size(0, 5), -1]], {}),
    ("Split", lambda d: [d.floats(d.size(5, 12), 2)], {"num_outputs": 3, "outputs": 3}),
    ("Range", lambda d: [d.size(-9), d.size(-9), d.size(1, 4) * (2 * d.size(0, 2) - 1)], {}),
    ("Range", lambda d: [*d.floats(2) * 4, np.float32(0.3)], {}),
    ("OneHot", lambda d: [d.ints(-6, 6, d.size()), d.size(), d.floats(2)], {}),
    ("Add", lambda d: [d.floats(2 * d.size(0, 2) + 1, 1), d.floats(2 * d.size(0, 2) + 1, None)], {}),
    ("TopK", lambda d: [d.floats(2, d.size(4, 40)), d.ints(0, 5, 1)], {"outputs": 2}),
    ("CumSum", lambda d: [d.floats(None, d.size(1, 90)), d.size(0, 2)], {"exclusive": 1}),
    ("Unique", lambda d: [d.ints(0, 2, d.size(), d.size(1, 7))], {"outputs": 4, "axis": 0, "sorted": 0}),
    ("ScatterND", lambda d: [d.floats(d.size(4), 2), d.ints(-4, 4, 6, 1), d.floats(6, 2)], {"reduction": "mul"}),
    ("Resize", lambda d: [d.image(), None, np.float32([1, 1, 1.5, 0.7])], {}),
    ("Resize", lambda d: [d.image(), None, None, [1, 2, d.size(), d.size()]], {"mode": "cubic"}),
    ("Resize", lambda d: [d.image(), None, None, [1, 2, d.size(), d.size()]], {"mode": "linear", "antialias": 1}),
    ("MaxPool", lambda d: [d.image()], {**WINDOW, "ceil_mode": 1, "pads": [1, 1, 1, 1], "outputs": 2}),
    ("AveragePool", lambda d: [d.image()], {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_LOWER"}),
    ("Conv", lambda d: [d.image(), d.floats(3, 2, 3, 2)], {**WINDOW, "auto_pad": "SAME_UPPER"}),
    ("ConvTranspose", lambda d: [d.image(), d.floats(2, 3, 3, 2)], {**WINDOW, "auto_pad": "SAME_UPPER"}),
    ("GridSample", lambda d: [d.image(), 2 * d.floats(1, None, 3, 2)], {"padding_mode": "reflection"}),
    ("NonMaxSuppression", Draws.boxes, {}),
    ("LSTM", lambda d: [d.floats(None, d.size(1, 3), 3), d.floats(1, 8, 3), d.floats(1, 8, 2)], {"hidden_size": 2}),
    ("Attention", Draws.heads, {"is_causal": 1, "outputs": 3, "version": 23}),
]


@pytest.mark.parametrize(("op", "inputs", "keywords"), CASES, ids=[case[0] for case in CASES])
def test_operator(op, inputs, keywords):
    draws = Draws()
    runs = [single(op, inputs(draws), **keywords) for _ in range(RUNS)]
    model, first = runs[0]
    for declared, (name, array) in zip(model.graph.input, first.items(), strict=True):
        declared.CopyFrom(typed(name, array, fixed=all(feeds[name].shape == array.shape for _, feeds in runs)))
    assert_agrees(model, *(feeds for _, feeds in runs))
