"""Sessions of stock ONNX Runtime on the plugin, made in the way that every release accepts."""

import onnxruntime

import ort_cl

PROVIDER = "OpenCLExecutionProvider"


def offered():
    ort_cl.register()
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]


def load_on_plugin(model, *, only=True, options=None, **provider_options):
    """With only, a node that is left to the CPU provider is an error. Islands are taken, however small."""
    provider_options.setdefault("small_islands", "1")
    options = options or onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(only)))
    options.add_provider_for_devices(offered()[:1], provider_options)
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)
