// cl_khr_command_buffer at any revision, as strictly as that allows, over plain launches. Like PoCL 3.1 it doesn't
// capture a kernel's arguments. It lacks the recording calls whose signatures changed in 0.9.5.

#include "standin.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { FLAGS = 0x1293, SIMULTANEOUS_USE = 1, INVALID_QUEUE = -36, PENDING_STATE_REMOVED = 9 << 12 | 8 };

typedef struct {
  word kernel;
  size_t first, global, local;
} launch;

typedef struct {
  word queue;
  int simultaneous, finalized, count;
  long pending_until;
  launch *launches;
} command_buffer;

static atomic_long finishes;

OVERRIDE(clFinish) {
  finishes++;
  return real(id_clFinish, a);
}

OVERRIDE(clCreateCommandBufferKHR) {
  const uint64_t *properties = (uint64_t *)a[2];
  int simultaneous = properties && properties[0] == FLAGS && properties[1] == SIMULTANEOUS_USE && !properties[2];
  int allowed = setting("simultaneous") && revision() < PENDING_STATE_REMOVED;
  int32_t status = (uint32_t)a[0] != 1 || (properties && properties[0] && !(simultaneous && allowed)) ? INVALID_VALUE : 0;
  if ((*(int32_t *)a[3] = status)) return 0;
  command_buffer *b = malloc(sizeof *b);
  *b = (command_buffer){.queue = *(word *)a[1], .simultaneous = simultaneous};
  return (word)b;
}

OVERRIDE(clCommandNDRangeKernelKHR) {
  command_buffer *b = (command_buffer *)a[0];
  if (a[1]) return INVALID_QUEUE;
  if (b->finalized) return INVALID_OPERATION;
  if (a[2] || (uint32_t)a[4] != 1 || (uint32_t)a[8] || a[9] || a[11]) return INVALID_VALUE;
  b->launches = realloc(b->launches, ++b->count * sizeof(launch));
  b->launches[b->count - 1] = (launch){a[3], a[5] ? *(size_t *)a[5] : 0, *(size_t *)a[6], *(size_t *)a[7]};
  return REAL(clRetainKernel, a[3]);
}

OVERRIDE(clFinalizeCommandBufferKHR) { return ((command_buffer *)a[0])->finalized++ ? INVALID_OPERATION : 0; }

OVERRIDE(clEnqueueCommandBufferKHR) {
  command_buffer *b = (command_buffer *)a[2];
  int pending = revision() < PENDING_STATE_REMOVED && finishes < b->pending_until;
  int32_t status = !b->finalized || (pending && !b->simultaneous) ? INVALID_OPERATION : 0;
  for (launch *l = b->launches; l < b->launches + b->count && !status; l++) {
    status = REAL(clEnqueueNDRangeKernel, b->queue, l->kernel, 1, (word)&l->first, (word)&l->global, (word)&l->local);
  }
  b->pending_until = finishes + 1;
  return status;
}

OVERRIDE(clReleaseCommandBufferKHR) {
  command_buffer *b = (command_buffer *)a[0];
  for (int i = 0; i < b->count; i++) REAL(clReleaseKernel, b->launches[i].kernel);
  free(b->launches);
  free(b);
  return 0;
}
