"""Inputs for the real models of the reference data."""

import numpy as np


def noise(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def gpt2_inputs(rng, batch, length, past):
    return [
        rng.integers(0, 1000, (batch, length), np.int32),
        np.tile(np.arange(past, past + length, dtype=np.int32), (batch, 1)),
        (np.arange(past + length) >= np.arange(batch)[:, None]).astype(np.int32),
        *(noise(rng, 2, batch, 4, past, 8) for _ in range(5)),
    ]


# Each gives the inputs of some runs, in the model's order.
MODELS = {
    "basic_pitch": lambda rng: [[noise(rng, 1, 43844, 1)]],
    "gtcrn": lambda rng: [
        [noise(rng, 1, 257, 1, 2), noise(rng, 2, 1, 16, 16, 33), noise(rng, 2, 3, 1, 1, 16), noise(rng, 2, 1, 33, 16)]
        for _ in range(2)
    ],
    "magika": lambda rng: [[rng.integers(0, 257, (batch, 2048), np.int32)] for batch in (1, 2)],
    "silero_vad": lambda rng: [
        [noise(rng, batch, samples), noise(rng, 2, batch, 128), np.array(rate)]
        for batch, samples, rate in [(1, 576, 16000), (3, 576, 16000), (1, 288, 8000), (1, 576, 16000)]
    ],
    "tiny_gpt2": lambda rng: [gpt2_inputs(rng, *sizes) for sizes in [(2, 5, 0), (2, 1, 5)]],
    "ultraface": lambda rng: [[noise(rng, 1, 3, 240, 320)]],
    "yunet": lambda rng: [[255 * abs(noise(rng, *shape))] for shape in [(1, 3, 96, 128), (2, 3, 160, 64)]],
}
