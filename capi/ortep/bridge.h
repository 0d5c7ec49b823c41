/* What the plugin's Go and C halves share. */
#ifndef ORT_CL_ORTEP_BRIDGE_H
#define ORT_CL_ORTEP_BRIDGE_H

#include <stdlib.h>

#include "ort.h"

#define PROVIDER_VENDOR "ort_cl"
/* "OC". Under the card's own vendor, ORT would take this memory for CUDA's or ROCm's. */
#define MEMORY_VENDOR 0x4F43

/* ---- host.c: calls to ORT ---- */

typedef struct {
  ref of[10];
} arguments;

/* Finds ORT's tables, given its OrtApiBase or NULL to search the process. Returns a status. */
ref connect_host(const our_OrtApiBase* base);
ref call_host(int slot, arguments with);
ref failure(int code, const char* message);
/* Compares ORT's release with 1.minor.patch. */
bool host_is_before(int minor, int patch);

/* Each run passes many tensors, so one call gathers all that Go needs of each. */
typedef struct {
  ref status;
  int32_t type;
  bool on_host;
  const int64_t* shape;
  size_t rank;
  uintptr_t data;
} tensor_view;

tensor_view view_value(ref value);
tensor_view view_input(ref context, size_t index);
tensor_view view_output(ref context, size_t index, const int64_t* shape, size_t rank);

/* ---- The files that are named for a system ---- */

/* Searches the process for ORT. */
const our_OrtApiBase* find_host(void);
/* Returns this library's path, in the encoding that ORT takes. */
ref own_path(void);
bool on_main_thread(void);
/* Returns a function of the Python in this process, or NULL. */
function find_in_python(const char* name);
/* Reports whether this is Python's main thread, and KeyboardInterrupt is waiting for it. */
bool python_is_interrupted(void);

/* ---- tables.c: the objects that ORT calls. A handle is a cgo.Handle. ---- */

extern our_OrtEpFactory factory;
extern const our_OrtNodeFusionOptions fusion_options;

ref new_provider(uintptr_t handle);
ref new_compute_info(uintptr_t handle);
ref new_allocator(uintptr_t handle, ref memory_info);
ref create_copy_kernel(void* state, ref info, our_OrtKernelImpl** kernel);

#endif
