/* Finding ONNX Runtime, Python and this library, on Linux. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bridge.h"

/* Being weak, this needs no ORT at link time, yet makes a program that has ORT built in export it. */
extern const our_OrtApiBase* OrtGetApiBase(void) __attribute__((weak));

static int note_runtime(struct dl_phdr_info* library, size_t size, void* path) {
  const char* name = strrchr(library->dlpi_name, '/');
  if (!name || !strstr(name, "libonnxruntime.so")) return 0;
  *(const char**)path = library->dlpi_name;
  return 1;
}

const our_OrtApiBase* find_host(void) {
  const char* path = NULL;
  if (OrtGetApiBase) return OrtGetApiBase();
  /* Bindings for other languages load ORT privately. */
  void* library = dl_iterate_phdr(note_runtime, &path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : RTLD_DEFAULT;
  const our_OrtApiBase* (*get)(void) = (const our_OrtApiBase* (*)(void))dlsym(library, "OrtGetApiBase");
  return get ? get() : NULL;
}

ref own_path(void) {
  Dl_info info;
  return (ref)(dladdr(&factory, &info) ? info.dli_fname : "");
}

bool on_main_thread(void) { return syscall(SYS_gettid) == getpid(); }

function find_in_python(const char* name) { return (function)dlsym(RTLD_DEFAULT, name); }
