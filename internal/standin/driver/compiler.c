// A compiler with bugs.
//
//   find, replace  the source is compiled with each find overwritten by replace, which is no longer
//   work_group     the limit of every kernel
//   registers      a larger work-group runs out of them, which shows only when it is launched
//
// With the variable STANDIN_CRASH_ON or STANDIN_HANG_ON, its optimiser does that on a source that holds the text.

#include "standin.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { KERNEL_WORK_GROUP_SIZE = 0x11B0, PROGRAM_SOURCE = 0x1164, INVALID_WORK_GROUP_SIZE = -54 };

OVERRIDE(clCreateProgramWithSource) {
  const char *find = setting("find"), *replace = setting("replace");
  char *source = strdup(*(char **)a[2]);
  for (char *at = source; find && (at = strstr(at, find)); at += strlen(find)) {
    memcpy(memset(at, ' ', strlen(find)), replace, strlen(replace));
  }
  source = with_inexact_division(source);
  word program = REAL(clCreateProgramWithSource, a[0], 1, (word)&source, 0, a[4]);
  free(source);
  return program;
}

OVERRIDE(clGetKernelWorkGroupInfo) {
  if (!setting("work_group") || (uint32_t)a[2] != KERNEL_WORK_GROUP_SIZE) return real(id_clGetKernelWorkGroupInfo, a);
  size_t limit = atol(setting("work_group"));
  return answer(a + 3, &limit, sizeof limit);
}

OVERRIDE(clEnqueueNDRangeKernel) {
  if (setting("work_group") && *(long *)a[5] > atol(setting("work_group"))) return INVALID_WORK_GROUP_SIZE;
  if (setting("registers") && *(long *)a[5] > atol(setting("registers"))) return OUT_OF_RESOURCES;
  return real(id_clEnqueueNDRangeKernel, a);
}

// A compiler's process can't be given settings, so it takes these from its environment.
__attribute__((constructor)) static void configure_from_environment(void) {
  if (getenv("STANDIN_WRAP")) standin_wrap(getenv("STANDIN_WRAP"));
}

static int holds(const char *source, const char *variable) { return getenv(variable) && strstr(source, getenv(variable)); }

OVERRIDE(clBuildProgram) {
  size_t size = 0;
  REAL(clGetProgramInfo, a[0], PROGRAM_SOURCE, 0, 0, (word)&size);
  char *source = calloc(size + 1, 1);
  if (size) REAL(clGetProgramInfo, a[0], PROGRAM_SOURCE, size, (word)source);
  int optimises = !a[3] || !strstr((char *)a[3], "-cl-opt-disable");
  if (optimises && holds(source, "STANDIN_CRASH_ON")) raise(SIGSEGV);
  while (optimises && holds(source, "STANDIN_HANG_ON")) pause();
  free(source);
  return build_for_images(a);
}
