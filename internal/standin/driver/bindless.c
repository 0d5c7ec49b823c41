// Intel's bindless images, over ordinary ones. Only a program that is built with both of their options may take one.
//
//   bindless  "works", or "no_handle" for a driver on hardware without them. Otherwise the property is refused

#include "standin.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { BINDLESS_IMAGE = 0x10060, BINDLESS_HANDLE, INVALID_PROPERTY = -64, INVALID_ARG_VALUE = -50 };

// The images, programs and kernels that are bindless.
static void *marked;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int order(const void *a, const void *b) { return (a > b) - (a < b); }

static void mark(word object, int bindless) {
  pthread_mutex_lock(&lock);
  if (bindless && object) {
    tsearch((void *)object, &marked, order);
  } else {
    tdelete((void *)object, &marked, order);
  }
  pthread_mutex_unlock(&lock);
}

static int is_marked(word object) {
  pthread_mutex_lock(&lock);
  int found = tfind((void *)object, &marked, order) != NULL;
  pthread_mutex_unlock(&lock);
  return found;
}

// A new object may have the address of a marked one that is gone.
static word marking(word object, int bindless) {
  mark(object, bindless);
  return object;
}

static int behaves(const char *how) { return setting("bindless") && !strcmp(setting("bindless"), how); }

OVERRIDE(clCreateBuffer) { return marking(real(id_clCreateBuffer, a), 0); }
OVERRIDE(clCreateImage) { return marking(noting_image(a, real(id_clCreateImage, a)), 0); }
OVERRIDE(clCreateKernel) { return marking(real(id_clCreateKernel, a), is_marked(a[0])); }

OVERRIDE(clCreateImageWithPropertiesINTEL) {
  const uint64_t *properties = (uint64_t *)a[1];
  if (!(behaves("works") || behaves("no_handle")) || !properties || properties[0] != BINDLESS_IMAGE || properties[2]) {
    *(int32_t *)a[6] = INVALID_PROPERTY;
    return 0;
  }
  return marking(REAL(clCreateImage, a[0], a[2], a[3], a[4], a[5], a[6]), behaves("works"));
}

OVERRIDE(clGetImageInfo) {
  uint64_t handle = is_marked(a[0]) ? a[0] : 0;
  return (uint32_t)a[1] == BINDLESS_HANDLE ? answer(a + 2, &handle, sizeof handle) : real(id_clGetImageInfo, a);
}

static int erase(char *options, const char *option) {
  char *at = strstr(options, option);
  return at && memset(at, ' ', strlen(option));
}

word build_for_images(const word *a) {
  char *options = strdup((char *)a[3]);
  mark(a[0], erase(options, "-cl-intel-use-bindless-images") & erase(options, "-cl-intel-use-bindless-advanced-mode"));
  word status = REAL(clBuildProgram, a[0], a[1], a[2], (word)options, a[4], a[5]);
  free(options);
  return status;
}

OVERRIDE(clSetKernelArg) {
  if (a[2] == sizeof(word) && is_marked(*(word *)a[3]) && !is_marked(a[0])) return INVALID_ARG_VALUE;
  int32_t fault = argument_fault(a);
  return fault ? (word)fault : real(id_clSetKernelArg, a);
}
