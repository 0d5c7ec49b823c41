"""OrtValues on the host and on the device."""

import ctypes
import gc
import os

import numpy as np
import pytest

import ort_cl
from graphs import AFFINE, load, parse
from processes import in_new_process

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


def on_device(array, **where):
    return ort_cl.OrtValue.ortvalue_from_numpy(array, "opencl", **where)


def run_bound(session, x, y=None):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y) if y else binding.bind_output("y", "opencl")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


def feed_one_session_from_another(standin, runtime):
    driver = ctypes.CDLL(standin)
    assert driver.standin_wrap(runtime.encode())
    os.environ["ORT_CL_LIBRARY"] = standin
    encoder, decoder, x = load(parse(AFFINE)), load(parse(AFFINE)), on_device(X)
    moved = []
    for second in (encoder, decoder) * 2:
        driver.standin_reset()
        y = run_bound(second, run_bound(encoder, x))
        moved.append([driver.standin_count(f"clEnqueue{way}Buffer".encode()) for way in ("Read", "Copy", "Map")])
    objects = driver.standin_count(b"objects")
    del encoder, decoder, second
    gc.collect()
    left = driver.standin_count(b"objects")
    return y.numpy(), moved[2:], left < objects / 2


def test_an_output_feeds_another_session_without_a_copy_and_outlives_both(standin):
    runtime = os.environ.get("ORT_CL_LIBRARY", "libOpenCL.so.1")
    y, (same_session, other_session), freed = in_new_process(feed_one_session_from_another, str(standin), runtime)
    np.testing.assert_array_equal(y, affine(affine(X)))
    assert (other_session, freed) == (same_session, True)


def use_a_value_on_another_device():
    os.environ.update(POCL_DEVICES="pthread basic", ORT_CL_LIBRARY="libOpenCL.so.1")
    here, there = load(parse(AFFINE), device=0), load(parse(AFFINE), device=1)
    return run_bound(there, on_device(X, session=here), on_device(0 * X, session=here)).numpy()


@pytest.mark.long
def test_a_session_on_another_device_goes_through_the_host(capfd):
    np.testing.assert_array_equal(in_new_process(use_a_value_on_another_device), affine(X))
    assert "copies it through the host" in capfd.readouterr().err


def test_a_device_that_is_absent_is_an_error():
    with pytest.raises(ort_cl.errors.NoDevice, match="device_id=99"):
        on_device(X, device_id=99)


def test_a_bound_device_value_is_updated_in_place():
    session, x = load(parse(AFFINE)), on_device(X)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y")
    for data, want in [(X[::-1], X[::-1]), (on_device(2 * X), 2 * X)]:
        x.update_inplace(data)
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], affine(want))
    with pytest.raises(ort_cl.InvalidArgument, match=r"got tensor\(float\) \[2, 3\], want tensor\(float\) \[3, 2\]"):
        x.update_inplace(X.T)


def test_updating_a_cache_spares_the_longer_ones_that_share_its_memory():
    graph = """g (float[1,1,past,2] "past_key_values.0.key", float[1,1,1,2] x) => (float[1,1,total,2] "present.0.key") {
        "present.0.key" = Concat<axis = 2>("past_key_values.0.key", x) }"""
    session, caches = load(parse(graph)), [on_device(X[None, None])]
    for _ in range(2):
        binding = session.io_binding()
        binding.bind_ortvalue_input("past_key_values.0.key", caches[-1])
        binding.bind_cpu_input("x", X[None, None, :1])
        binding.bind_output("present.0.key", "opencl")
        session.run_with_iobinding(binding)
        caches += binding.get_outputs()
    caches[1].update_inplace(np.zeros((1, 1, 4, 2), np.float32))
    assert (caches[1].numpy().any(), caches[2].numpy()[0, 0, :, 0].tolist()) == (False, [1, 2, 3, 1, 1])


def test_host_values_share_memory_through_dlpack():
    source = X.copy()
    value = ort_cl.OrtValue.from_dlpack(source)
    source[0, 0] = 7
    assert (value.numpy()[0, 0], np.shares_memory(np.from_dlpack(value), source)) == (7, True)

    (output,) = load(parse(AFFINE)).run_with_ort_values(["y"], {"x": value})
    exported, address = np.from_dlpack(output), output.data_ptr()
    del output
    gc.collect()
    assert (exported.ctypes.data, exported.tolist()) == (address, affine(source).tolist())
    with pytest.raises(BufferError, match="host tensors"):
        on_device(X).__dlpack__()
