// A compiler with bugs.
//
//   find, replace  the source is compiled with each find overwritten by replace, which is no longer
//   work_group     the limit of every kernel

#include "standin.h"

#include <stdlib.h>
#include <string.h>

enum { KERNEL_WORK_GROUP_SIZE = 0x11B0, INVALID_WORK_GROUP_SIZE = -54 };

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
  return real(id_clEnqueueNDRangeKernel, a);
}
