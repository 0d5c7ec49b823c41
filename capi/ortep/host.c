/* Calling the ONNX Runtime that is in this process. */
#include <stdio.h>
#include <string.h>

#include "bridge.h"

static const function *api, *tables[3];
static int release[3];

static ref call(int slot, ref a, ref b, ref c, ref d, ref e) { return call_host(slot, (arguments){{a, b, c, d, e}}); }

/* Every argument is an integer or a pointer, and callers clean up the stack, so one signature serves for all. */
ref call_host(int slot, arguments with) {
  const function found = tables[slot / EP_TABLE][slot % EP_TABLE];
  const ref* a = with.of;
  typedef ref (*any)(ref, ref, ref, ref, ref, ref, ref, ref, ref, ref);
  return ((any)found)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
}

ref failure(int code, const char* message) { return call(OrtApi_CreateStatus, code, (ref)message, 0, 0, 0); }

/* Without ORT nothing can make a status, and NULL would mean success. This has the layout of ORT's own. */
static ref no_host(void) {
  static const struct {
    int code;
    char message[128];
  } status = {k_ORT_FAIL, "ort_cl can't find ONNX Runtime in this process; use RegisterExecutionProviderLibrary"};
  void* copy = malloc(sizeof status);
  return (ref)(copy ? memcpy(copy, &status, sizeof status) : &status);
}

ref connect_host(const our_OrtApiBase* base) {
  char message[160];
  if (!base && api) return 0;
  if (!base && !(base = find_host())) return no_host();
  const function* offered = base->GetApi(OLDEST_API);
  /* The loader's table is a copy, so functions are compared. */
  if (offered && (!api || api[OrtApi_CreateStatus] == offered[OrtApi_CreateStatus])) {
    tables[0] = offered;
    tables[1] = ((const function* (*)(void))offered[OrtApi_GetEpApi])();
    tables[2] = ((const function* (*)(void))offered[OrtApi_GetModelEditorApi])();
    sscanf(base->GetVersionString(), "%d.%d.%d", &release[0], &release[1], &release[2]);
    api = offered;
    return 0;
  }
  snprintf(message, sizeof message,
           offered ? "ort_cl serves one ONNX Runtime in a process, and another came before this %s"
                   : "ort_cl needs ONNX Runtime 1.24 or later, and this is %s",
           base->GetVersionString());
  /* The code tells the loader and the Python package that a copy of this library would work. */
  return ((ref(*)(int, const char*))base->GetApi(1)[OrtApi_CreateStatus])(offered ? k_ORT_NOT_IMPLEMENTED : k_ORT_FAIL, message);
}

bool host_is_before(int minor, int patch) {
  return release[0] == 1 && (release[1] < minor || (release[1] == minor && release[2] < patch));
}

tensor_view view_value(ref value) {
  tensor_view v = {0};
  if (!value) return (tensor_view){failure(k_ORT_FAIL, "ONNX Runtime passed no tensor")};
  v.status = call(OrtApi_GetTensorElementTypeAndShapeDataReference, value, (ref)&v.type, (ref)&v.shape, (ref)&v.rank, 0);
  if (v.status) return v;
  const ref device = call(OrtEpApi_Value_GetMemoryDevice, value, 0, 0, 0, 0);
  v.on_host = (int32_t)call(OrtEpApi_MemoryDevice_GetDeviceType, device, 0, 0, 0, 0) == k_OrtMemoryInfoDeviceType_CPU;
  v.status = call(OrtApi_GetTensorData, value, (ref)&v.data, 0, 0, 0);
  return v;
}

tensor_view view_input(ref context, size_t index) {
  ref value = 0;
  const ref status = call(OrtApi_KernelContext_GetInput, context, index, (ref)&value, 0, 0);
  return status ? (tensor_view){status} : view_value(value);
}

tensor_view view_output(ref context, size_t index, const int64_t* shape, size_t rank) {
  ref value = 0;
  const ref status = call(OrtApi_KernelContext_GetOutput, context, index, (ref)shape, rank, (ref)&value);
  return status ? (tensor_view){status} : view_value(value);
}
