// Makes the stand-in driver usable in a program that knows nothing of it. It wraps the runtime WRAPPED, calls its device a
// GPU if AS_GPU is set, and adds a byte to the file LAUNCHES for each kernel launch.

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "standin.h"

int standin_wrap(const char *library);

enum { DEVICE_TYPE = 0x1000, TYPE_GPU = 4 };

static word (*launch)(word *), (*describe)(word *);

static word counted_launch(word *a) {
  int file = open(getenv("LAUNCHES"), O_WRONLY | O_APPEND | O_CREAT, 0600);
  if (write(file, ".", 1) != 1) abort();
  close(file);
  return launch ? launch(a) : real(id_clEnqueueNDRangeKernel, a);
}

static word describe_gpu(word *a) {
  const uint64_t type = TYPE_GPU;
  if ((uint32_t)a[1] == DEVICE_TYPE) return answer(a + 2, &type, sizeof type);
  return describe ? describe(a) : real(id_clGetDeviceInfo, a);
}

// This file is linked last, so the stand-in's own overrides are in place.
__attribute__((constructor)) static void start(void) {
  standin_wrap(getenv("WRAPPED"));
  launch = overrides[id_clEnqueueNDRangeKernel], describe = overrides[id_clGetDeviceInfo];
  overrides[id_clEnqueueNDRangeKernel] = counted_launch;
  if (getenv("AS_GPU")) overrides[id_clGetDeviceInfo] = describe_gpu;
}
