"""OrtValues on the host and on the device."""

import numpy as np

import ort_cl
from graphs import AFFINE, load, parse

X = np.array([[1, 10], [2, 20], [3, 30]], np.float32)


def affine(x):
    return x @ np.array([[1, 2], [3, 4]], np.float32) + np.array([10, 20], np.float32)


def test_copied_outputs_outlast_the_next_run():
    session, results = load(parse(AFFINE)), []
    binding = session.io_binding()
    binding.bind_ortvalue_output("y", ort_cl.OrtValue.ortvalue_from_numpy(np.zeros_like(X)))
    for x in (X, 2 * X):
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        results += binding.copy_outputs_to_cpu()
    np.testing.assert_array_equal(results, [affine(X), affine(2 * X)])
