/* Choosing the ONNX Runtime that the program gets. */
#include <stdio.h>

#include "loader.h"

char runtime_fault[LONGEST_MESSAGE], runtime_note[LONGEST_MESSAGE];

/* Programs call these directly, so they would get another ORT's objects. Nor would a replacement have these providers. */
static bool has_own_providers(entry_point runtime) {
  static const char* const providers[] = {"CUDA", "Tensorrt", "ROCM", "MIGraphX", "Dnnl", "OpenVINO", "DML", "ACL", "ArmNN"};
  for (size_t i = 0; i < sizeof providers / sizeof *providers; i++) {
    char name[80];
    snprintf(name, sizeof name, "OrtSessionOptionsAppendExecutionProvider_%s", providers[i]);
    if (exports(runtime, name)) return true;
  }
  return false;
}

static bool has_plugins(entry_point runtime) { return runtime && api_version_of(runtime()) >= OLDEST_API; }

static entry_point choose(entry_point own) {
  if (has_plugins(own)) return own;
  const bool replaceable = !own || !has_own_providers(own);
  const entry_point installed = replaceable ? installed_runtime() : NULL;
  if (has_plugins(installed)) {
    if (own) {
      snprintf(runtime_note, sizeof runtime_note, "%s is ONNX Runtime %s, which is too old for plugins, so %s takes its place",
               path_of(own), own()->GetVersionString(), path_of(installed));
    }
    return installed;
  }
  const entry_point old = own ? own : installed;
  if (old) {
    snprintf(runtime_fault, sizeof runtime_fault, "%s is ONNX Runtime %s, and plugins need 1.%d or later; %s", path_of(old),
             old()->GetVersionString(), OLDEST_API,
             replaceable ? "pip install --upgrade onnxruntime, or set ORT_CL_ONNXRUNTIME to a newer library"
                         : "it has providers of its own, so only the program's makers can replace it");
  }
  return old;
}

const our_OrtApiBase* stand_in_for(entry_point own) {
  static entry_point programs, served;
  static const our_OrtApiBase* stand_in;
  lock();
  if (!served) {
    programs = own;
    served = choose(own);
    stand_in = served ? serve(served()) : NULL;
  }
  const bool is_served = !own || own == programs || own == served;
  unlock();
  if (!served) warn("absent", "there is no ONNX Runtime to load; pip install onnxruntime, or set ORT_CL_ONNXRUNTIME to its library");
  if (is_served) return stand_in;
  warn("second", "the sessions of %s stay on the CPU: ort_cl serves one ONNX Runtime in a process, and %s came first",
       path_of(own), path_of(served));
  return own();
}
