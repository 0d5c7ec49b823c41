/* The functions that ORT calls. Whatever outlives a session is never freed, as ORT lets a program unregister the
 * library while sessions and tensors are still using it. */
#include <string.h>

#include "../../include/opencl_provider_factory.h"
#include "../bridge.h"
#include "../fork.h"
#include "_cgo_export.h"

#define ENTER(call) (forked ? failure(k_ORT_FAIL, FORK_MESSAGE) : (call))

/* An object is ORT's table, followed by what this side needs to find its way back. */
typedef struct {
  union {
    our_OrtEp provider;
    our_OrtNodeComputeInfo compute_info;
    our_OrtAllocator allocator;
  };
  uintptr_t handle;
  ref memory_info; /* an allocator's */
} object;

static ref new_object(object value) {
  object* copy = malloc(sizeof value);
  if (copy) *copy = value;
  return (ref)copy;
}

static void release_object(object* self) {
  if (!forked) epRelease(self->handle);
  free(self);
}

static void keep(void) {}
static const char* name(void) { return PROVIDER_NAME; }

/* ---- Memory ---- */

static uintptr_t allocate(object* self, size_t bytes) { return forked || !bytes ? 0 : epAllocate(self->handle, bytes); }
static ref memory_info(object* self) { return self->memory_info; }

static void deallocate(object* self, uintptr_t address) {
  if (!forked && address) epFree(address);
}

ref new_allocator(uintptr_t handle, ref info) {
  const our_OrtAllocator table = {.version = OLDEST_API,
                                  .Alloc = (function)allocate,
                                  .Reserve = (function)allocate,
                                  .Free = (function)deallocate,
                                  .Info = (function)memory_info};
  return new_object((object){.allocator = table, .handle = handle, .memory_info = info});
}

static bool is_ours(ref device) {
  return (uint32_t)call_host(OrtEpApi_MemoryDevice_GetVendorId, (arguments){{device}}) == MEMORY_VENDOR;
}

static bool is_host(ref device) {
  return (int32_t)call_host(OrtEpApi_MemoryDevice_GetDeviceType, (arguments){{device}}) == k_OrtMemoryInfoDeviceType_CPU;
}

static bool can_copy(void* self, ref from, ref to) {
  return is_ours(from) ? is_ours(to) || is_host(to) : is_host(from) && is_ours(to);
}

static ref copy_tensors(void* self, ref* from, ref* to, void* streams, size_t count) {
  return ENTER(epCopyTensors(from, to, count));
}

static ref create_transfer(void* self, our_OrtDataTransferImpl** result) {
  static our_OrtDataTransferImpl transfer = {OLDEST_API, .Release = keep, .CanCopy = (function)can_copy,
                                             .CopyTensors = (function)copy_tensors};
  *result = &transfer;
  return 0;
}

static ref run_copy_kernel(void* self, ref context) { return ENTER(epCopyNode(context)); }

ref create_copy_kernel(void* state, ref info, our_OrtKernelImpl** result) {
  static our_OrtKernelImpl kernel = {OLDEST_API, .Compute = (function)run_copy_kernel, .Release = keep};
  *result = &kernel;
  return 0;
}

/* ---- A partition ---- */

const our_OrtNodeFusionOptions fusion_options = {OLDEST_API, .drop_constant_initializers = true};

static ref create_state(object* self, ref context, void** state) {
  *state = self;
  return 0;
}

static ref compute(object* self, void* state, ref context) {
  return ENTER(epCompute(self->handle, context));
}

ref new_compute_info(uintptr_t handle) {
  const our_OrtNodeComputeInfo table = {OLDEST_API, .CreateState = (function)create_state, .Compute = (function)compute,
                                        .ReleaseState = keep};
  return new_object((object){.compute_info = table, .handle = handle});
}

/* ---- A session's provider ---- */

static ref claim(object* self, ref graph, ref claims) { return ENTER(epClaim(self->handle, graph, claims)); }

static void release_compute_infos(object* self, object** infos, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (infos[i]) release_object(infos[i]);
  }
}

static ref compile(object* self, ref* graphs, ref* fused, size_t count, object** infos, ref* context_nodes) {
  memset(infos, 0, count * sizeof *infos);
  const ref status = ENTER(epCompile(self->handle, graphs, fused, count, (ref*)infos, context_nodes));
  if (status) { /* ORT doesn't promise to release the partitions that were made before a failure. */
    release_compute_infos(self, infos, count);
    memset(infos, 0, count * sizeof *infos);
  }
  return status;
}

static ref session_allocator(object* self, ref info, ref* result) {
  return ENTER(epAllocator(self->handle, info, result));
}

/* Every provider of a session is given all of them, so the others' aren't errors. */
static ref set_dynamic_options(object* self, const char** keys, const char** values, size_t count) {
  return count == 1 && strcmp(keys[0], ANNOUNCE_KEY) == 0 ? ENTER(epAnnounce(self->handle)) : 0;
}

static ref kernel_registry(object* self, ref* result) { return ENTER(epKernelRegistry(result)); }

ref new_provider(uintptr_t handle) {
  const our_OrtEp table = {OLDEST_API,
                           .GetName = (function)name,
                           .GetCapability = (function)claim,
                           .Compile = (function)compile,
                           .ReleaseNodeComputeInfos = (function)release_compute_infos,
                           .SetDynamicOptions = (function)set_dynamic_options,
                           .CreateAllocator = (function)session_allocator,
                           .GetKernelRegistry = (function)kernel_registry};
  return new_object((object){.provider = table, .handle = handle});
}

/* ---- The factory ---- */

static const char* vendor(void) { return PROVIDER_VENDOR; }
static uint32_t vendor_id(void) { return MEMORY_VENDOR; }
static const char* version(void) { return ORT_CL_VERSION; }
static bool is_stream_aware(void) { return false; }
static void release_provider(void* self, object* provider) { release_object(provider); }
static ref shared_allocator(void* self, ref info, ref options, ref* result) { return ENTER(epAllocator(0, info, result)); }

static ref list_devices(void* self, ref* hardware, size_t hardware_count, ref* devices, size_t room, size_t* count) {
  return ENTER(epListDevices(devices, room, count));
}

static ref create_provider(void* self, ref* hardware, ref* metadata, size_t count, ref options, ref logger, ref* result) {
  return ENTER(epCreateProvider(hardware, count, options, result));
}

our_OrtEpFactory factory = {OLDEST_API,
                            .GetName = (function)name,
                            .GetVendor = (function)vendor,
                            .GetVendorId = (function)vendor_id,
                            .GetVersion = (function)version,
                            .GetSupportedDevices = (function)list_devices,
                            .CreateEp = (function)create_provider,
                            .ReleaseEp = (function)release_provider,
                            .CreateAllocator = (function)shared_allocator,
                            .ReleaseAllocator = keep,
                            .CreateDataTransfer = (function)create_transfer,
                            .IsStreamAware = (function)is_stream_aware};

/* ---- The exports ---- */

ref CreateEpFactories(const char* registered_as, const our_OrtApiBase* base, ref logger, our_OrtEpFactory** factories,
                      size_t room, size_t* count) {
  const ref status = connect_host(base);
  if (status) return status;
  if (room == 0) return failure(k_ORT_INVALID_ARGUMENT, "there is no room for ort_cl's factory");
  factories[0] = &factory;
  *count = 1;
  return 0;
}

ref ReleaseEpFactory(our_OrtEpFactory* unregistered) { return 0; }

struct OrtStatus* OrtSessionOptionsAppendExecutionProvider_OpenCL(struct OrtSessionOptions* options, int use_fp16,
                                                                  int enable_auto_tune) {
  const ref status = connect_host(NULL);
  return (struct OrtStatus*)(status ? status : ENTER(epAppend((ref)options, use_fp16, enable_auto_tune)));
}
