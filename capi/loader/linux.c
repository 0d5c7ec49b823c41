/* The ways in which a Linux program reaches the loader, and the loader its libraries.
 *
 * A program that is linked to ONNX Runtime finds the exports here first, because the loader is preloaded. One that loads
 * ONNX Runtime by its path looks only there, so dlsym is replaced too. One that is given the loader's path needs neither. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "loader.h"

#define EXPORT __attribute__((visibility("default")))
#define ENTRY_NAME "OrtGetApiBase"
#define APPEND_CPU_NAME "OrtSessionOptionsAppendExecutionProvider_CPU"

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void lock(void) { pthread_mutex_lock(&mutex); }
void unlock(void) { pthread_mutex_unlock(&mutex); }

/* ---- Finding libraries ---- */

typedef void* (*symbol_finder)(void*, const char*);

static symbol_finder real_dlsym(void) {
  /* glibc 2.34 moved it. Before that, its version depends on the processor. */
  static const char* const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
  static _Atomic symbol_finder found;
  for (size_t i = 0; !found && i < sizeof versions / sizeof *versions; i++) {
    found = (symbol_finder)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
  }
  return found;
}

static Dl_info library_at(const void* address) {
  Dl_info info = {.dli_fname = ""};
  dladdr(address, &info);
  return info;
}

static bool is_same_library(const void* a, const void* b) { return library_at(a).dli_fbase == library_at(b).dli_fbase; }

/* Looks in a library and those that it needs, and keeps it loaded if it finds something. The loader's own don't count. */
static void* symbol_in(const char* path, int flags, const char* name) {
  void* library = *path ? dlopen(path, RTLD_LAZY | RTLD_LOCAL | flags) : NULL;
  void* found = library ? real_dlsym()(library, name) : NULL;
  if (found && !is_same_library(found, &mutex)) return found;
  if (library) dlclose(library);
  return NULL;
}

const char* path_of(entry_point runtime) { return library_at(runtime).dli_fname; }

bool exports(entry_point runtime, const char* name) { return symbol_in(path_of(runtime), RTLD_NOLOAD, name); }

/* It is found at once, since the program may have given a relative path, and may change its working folder. */
static char own_folder[LONGEST_PATH];

__attribute__((constructor)) static void find_own_folder(void) {
  if (realpath(library_at(&mutex).dli_fname, own_folder)) *strrchr(own_folder, '/') = 0;
}

const path_char* plugin_path(void) {
  static char beside[LONGEST_PATH + 16];
  const char* given = getenv("ORT_CL_NATIVE_LIBRARY");
  if (given && *given && realpath(given, beside)) return beside;
  snprintf(beside, sizeof beside, "%s/libort_cl.so", own_folder);
  return given && *given ? given : beside;
}

const path_char* plugin_copy_path(void) {
  static char path[32];
  if (*path) return path;
  const int original = open(plugin_path(), O_RDONLY | O_CLOEXEC), copy = memfd_create("libort_cl.so", MFD_CLOEXEC);
  while (sendfile(copy, original, NULL, 1 << 30) > 0) continue;
  close(original);
  snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
  return path;
}

entry_point installed_runtime(void) {
  const char* given = getenv("ORT_CL_ONNXRUNTIME");
  if (given && *given) {
    const entry_point found = symbol_in(given, 0, ENTRY_NAME);
    if (!found) warn("given", "ORT_CL_ONNXRUNTIME: %s can't be loaded as ONNX Runtime", given);
    return found;
  }
  /* The Python package that is beside the wheel, or in a checkout's environment, and then the system's. */
  static const char* const places[] = {"..", "../.venv/lib/python*/site-packages"};
  entry_point found = NULL;
  for (size_t i = 0; !found && i < sizeof places / sizeof *places; i++) {
    char pattern[LONGEST_PATH + 128];
    glob_t paths;
    snprintf(pattern, sizeof pattern, "%s/%s/onnxruntime/capi/libonnxruntime.so*", own_folder, places[i]);
    if (glob(pattern, 0, NULL, &paths) == 0) found = symbol_in(paths.gl_pathv[0], 0, ENTRY_NAME);
    globfree(&paths);
  }
  if (!found) found = symbol_in("libonnxruntime.so.1", 0, ENTRY_NAME);
  return found ? found : symbol_in("libonnxruntime.so", 0, ENTRY_NAME);
}

static int note_runtime(struct dl_phdr_info* library, size_t size, void* path) {
  if (!strstr(library->dlpi_name, "libonnxruntime.so")) return 0;
  *(const char**)path = library->dlpi_name;
  return 1;
}

/* Returns the ORT that the code at an address would have reached without the loader, or NULL. */
static entry_point runtime_of(const void* caller) {
  const char* path = "";
  entry_point found = real_dlsym()(RTLD_NEXT, ENTRY_NAME);
  if (!found) found = symbol_in(library_at(caller).dli_fname, RTLD_NOLOAD, ENTRY_NAME);
  /* A tail call hides its caller. */
  if (!found && dl_iterate_phdr(note_runtime, &path)) found = symbol_in(path, RTLD_NOLOAD, ENTRY_NAME);
  return found;
}

/* The plugin's Go runtime takes SIGURG, without which a program that is itself in Go can't preempt its goroutines. The
 * plugin can do without it. */
ref loading_plugin(ref (*load)(ref), ref argument) {
  struct sigaction before;
  sigaction(SIGURG, NULL, &before);
  const ref result = load(argument);
  if (before.sa_handler != SIG_DFL && before.sa_handler != SIG_IGN) sigaction(SIGURG, &before, NULL);
  return result;
}

/* ---- The exports ---- */

static const our_OrtApiBase* base_for(const void* caller) {
  /* ORT calls it too, even while it is being loaded, and must get its own. */
  const entry_point defined = symbol_in(library_at(caller).dli_fname, RTLD_NOLOAD, ENTRY_NAME);
  const our_OrtApiBase* base = defined && is_same_library(defined, caller) ? defined() : stand_in_for(runtime_of(caller));
  dlerror(); /* The program mustn't find the errors of this search. */
  return base;
}

EXPORT const our_OrtApiBase* OrtGetApiBase(void) { return base_for(__builtin_return_address(0)); }

EXPORT ref OrtSessionOptionsAppendExecutionProvider_CPU(ref options, int use_arena) {
  return configure_cpu(base_for(__builtin_return_address(0)), options, use_arena);
}

static const our_OrtApiBase* served_base(void) { return stand_in_for(NULL); }
static ref served_append_cpu(ref options, int use_arena) { return configure_cpu(served_base(), options, use_arena); }

__attribute__((noinline)) static void* find_in_runtime(void* library, const char* name) {
  const entry_point own = real_dlsym()(library, ENTRY_NAME);
  const bool served = own && !is_same_library(own, &mutex) && symbol_in(path_of(own), RTLD_NOLOAD, ENTRY_NAME) &&
                      stand_in_for(own) == served_base();
  if (!served) return real_dlsym()(library, name);
  dlerror();
  return strcmp(name, ENTRY_NAME) == 0 ? (void*)served_base : (void*)served_append_cpu;
}

/* What the real one finds depends on who calls it, so it must be reached by a tail call. That needs -O2. */
EXPORT void* dlsym(void* library, const char* name) {
  if (library != RTLD_DEFAULT && library != RTLD_NEXT && (strcmp(name, ENTRY_NAME) == 0 || strcmp(name, APPEND_CPU_NAME) == 0)) {
    return find_in_runtime(library, name);
  }
  return real_dlsym()(library, name);
}

bool is_first_of_launch(const char* topic) {
  const char* folder = getenv("ORT_CL_LAUNCH_DIR");
  char path[LONGEST_PATH];
  if (!folder) return true;
  snprintf(path, sizeof path, "%s/%s", folder, topic);
  FILE* mark = fopen(path, "wx");
  if (!mark) return errno != EEXIST;
  fclose(mark);
  return true;
}

void write_error(const char* text) { fputs(text, stderr); }
