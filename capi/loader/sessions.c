/* Giving a new session the plugin. python/ort_cl/session_hook.py does the same for ORT's Python package. */
#include <stdlib.h>
#include <string.h>

#include "loader.h"

/* ORT has no way to read this setting back, so it is noted in a configuration entry, which a clone keeps. */
#define SAVES_MODEL "ort_cl.saves_model"
#define ON_CPU "ONNX Runtime's sessions stay on the CPU: "

#define CALL(name, ...) call(OrtApi_##name, (ref[8]){__VA_ARGS__})

static ref call(int slot, const ref* a) {
  return ((ref(*)(ref, ref, ref, ref, ref, ref, ref, ref))real[slot])(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

static bool succeeded(ref status) {
  if (status) CALL(ReleaseStatus, status);
  return !status;
}

static const char* message_of(ref status) { return (const char*)CALL(GetErrorMessage, status); }

static bool has_entry(ref options, const char* key) {
  int found = 0;
  return options && succeeded(CALL(HasSessionConfigEntry, options, (ref)key, (ref)&found)) && found;
}

static ref add_entry(ref options, const char* key, const char* value) {
  return has_entry(options, key) ? 0 : CALL(AddSessionConfigEntry, options, (ref)key, (ref)value);
}

static ref clone(ref options, ref* copy) {
  return options ? CALL(CloneSessionOptions, options, (ref)copy) : CALL(CreateSessionOptions, (ref)copy);
}

/* ---- The device ---- */

static bool is_set(const char* variable) { return getenv(variable) && *getenv(variable); }
static bool device_was_asked_for(void) { return is_set("ORT_CL_DEVICE") || is_set("ORT_CL_DEVICE_ID"); }
static bool is_ours(ref device) { return strcmp((const char*)CALL(EpDevice_EpName, device), PROVIDER_NAME) == 0; }

static ref first_device(ref environment) {
  const ref* devices = NULL;
  size_t count = 0;
  if (!succeeded(CALL(GetEpDevices, environment, (ref)&devices, (ref)&count))) return 0;
  for (size_t i = 0; i < count; i++) {
    if (is_ours(devices[i])) return devices[i];
  }
  return 0;
}

static ref register_plugin(ref environment) {
  /* This leaves the usual name free, for a program that registers the plugin itself later. */
  const char* name = "ort_cl launch";
  const ref status = CALL(RegisterExecutionProviderLibrary, environment, (ref)name, (ref)plugin_path());
  if (!status || (int)CALL(GetErrorCode, status) != k_ORT_NOT_IMPLEMENTED) return status;
  /* The library serves another ORT, such as the one inside Python's package. */
  CALL(ReleaseStatus, status);
  return CALL(RegisterExecutionProviderLibrary, environment, (ref)name, (ref)plugin_copy_path());
}

/* Leaves *device 0 if sessions are to stay on the CPU. */
static ref choose_device(ref environment, ref* device) {
  ref status = 0;
  lock();
  if (*runtime_fault) {
    status = CALL(CreateStatus, k_ORT_FAIL, (ref)runtime_fault);
  } else if (!first_device(environment)) {
    status = loading_plugin(register_plugin, environment);
  }
  *device = status ? 0 : first_device(environment);
  unlock();
  if (device_was_asked_for() || (status && (int)CALL(GetErrorCode, status) == k_ORT_INVALID_ARGUMENT)) return status;
  if (status) {
    warn("cpu", ON_CPU "%s", message_of(status));
    CALL(ReleaseStatus, status);
  } else if (*device && (int)CALL(HardwareDevice_Type, CALL(EpDevice_Device, *device)) == k_OrtHardwareDeviceType_CPU) {
    warn("cpu", ON_CPU "OpenCL shows no GPU, and its CPU runtimes are slower than ONNX Runtime's own; ORT_CL_DEVICE=cpu uses one anyway");
    *device = 0;
  }
  return 0;
}

/* ---- Making a session ---- */

/* A call of one of ORT's functions that make a session. They all take the environment first, and the result last. */
typedef struct {
  int slot, options_at, result_at;
  ref arguments[8];
} request;

static ref create_with(request r, ref options) {
  r.arguments[r.options_at] = options;
  return call(r.slot, r.arguments);
}

/* ORT can't save a model that has compiled nodes, so a session without the plugin does it. Its layout for the CPU's
 * convolutions would keep that file off the device. */
static ref save_model(request r) {
  ref options = 0, session = 0;
  ref status = clone(r.arguments[r.options_at], &options);
  r.arguments[r.result_at] = (ref)&session;
  if (!status) status = add_entry(options, "optimization.disable_specified_optimizers", "NchwcTransformer");
  if (!status) status = create_with(r, options);
  CALL(ReleaseSession, session);
  CALL(ReleaseSessionOptions, options);
  return status;
}

static ref create_on(request r, ref device) {
  static const path_char nowhere[1];
  const char *key = ANNOUNCE_KEY, *value = "1";
  ref options = 0;
  ref status = clone(r.arguments[r.options_at], &options);
  if (!status) status = CALL(SetOptimizedModelFilePath, options, (ref)nowhere);
  if (!status) status = CALL(SessionOptionsAppendExecutionProvider_V2, options, r.arguments[0], (ref)&device, 1, (ref)&key, (ref)&value, 1);
  if (!status) status = create_with(r, options);
  if (!status) succeeded(CALL(SetEpDynamicOptions, *(ref*)r.arguments[r.result_at], (ref)&key, (ref)&value, 1));
  CALL(ReleaseSessionOptions, options);
  return status;
}

static ref create(request r) {
  const ref options = r.arguments[r.options_at];
  ref device = 0;
  note_session();
  if (*runtime_note) warn("replaced", "%s", runtime_note);
  if (!*runtime_fault && has_entry(options, HAS_PLUGIN)) return create_with(r, options);
  ref status = choose_device(r.arguments[0], &device);
  if (status || !device) return status ? status : create_with(r, options);
  status = has_entry(options, SAVES_MODEL) ? save_model(r) : 0;
  if (status) return status;
  const ref refusal = create_on(r, device);
  if (!refusal) return 0;
  /* If the model is at fault, the program gets the error that it would have had. */
  status = create_with(r, options);
  if (!status) warn(NULL, "a session stays on the CPU: %s", message_of(refusal));
  CALL(ReleaseStatus, refusal);
  return status;
}

static ref from_file(ref environment, ref path, ref options, ref result) {
  return create((request){OrtApi_CreateSession, 2, 3, {environment, path, options, result}});
}

static ref from_memory(ref environment, ref data, ref bytes, ref options, ref result) {
  return create((request){OrtApi_CreateSessionFromArray, 3, 4, {environment, data, bytes, options, result}});
}

static ref from_file_sharing(ref environment, ref path, ref options, ref weights, ref result) {
  return create((request){OrtApi_CreateSessionWithPrepackedWeightsContainer, 2, 4, {environment, path, options, weights, result}});
}

static ref from_memory_sharing(ref environment, ref data, ref bytes, ref options, ref weights, ref result) {
  return create((request){OrtApi_CreateSessionFromArrayWithPrepackedWeightsContainer, 3, 5,
                          {environment, data, bytes, options, weights, result}});
}

/* ---- Settings that matter then ---- */

static ref set_saved_model(ref options, const path_char* path) {
  const ref status = CALL(SetOptimizedModelFilePath, options, (ref)path);
  return status || !*path ? status : add_entry(options, SAVES_MODEL, "1");
}

static ref append_devices(ref options, ref environment, const ref* devices, size_t count, ref keys, ref values, ref entries) {
  const ref status = CALL(SessionOptionsAppendExecutionProvider_V2, options, environment, (ref)devices, count, keys, values, entries);
  return status || !is_ours(devices[0]) ? status : add_entry(options, HAS_PLUGIN, "1");
}

ref configure_cpu(const our_OrtApiBase* base, ref options, int use_arena) {
  return ((ref(*)(ref))base->GetApi(1)[use_arena ? OrtApi_EnableCpuMemArena : OrtApi_DisableCpuMemArena])(options);
}

void replace_session_functions(function* table) {
  table[OrtApi_CreateSession] = (function)from_file;
  table[OrtApi_CreateSessionFromArray] = (function)from_memory;
  table[OrtApi_CreateSessionWithPrepackedWeightsContainer] = (function)from_file_sharing;
  table[OrtApi_CreateSessionFromArrayWithPrepackedWeightsContainer] = (function)from_memory_sharing;
  if (*runtime_fault) return;
  table[OrtApi_SetOptimizedModelFilePath] = (function)set_saved_model;
  table[OrtApi_SessionOptionsAppendExecutionProvider_V2] = (function)append_devices;
}
