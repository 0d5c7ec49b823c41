// A driver that is particular about kernels' arguments.
//
//   argument_bytes  the most that a kernel's arguments may take, at eight bytes each
//   aliasing        "any" refuses a kernel that has both a buffer and an image over it, and "2d" only if the image is 2-D

#include "standin.h"

#include <stdlib.h>
#include <string.h>

enum { MOST = 256, IMAGE_2D = 0x10F1 };

// Each kernel's arguments are set together, and in order.
static __thread word earlier[MOST];
static word images[MOST][2];
static _Atomic unsigned made;

word noting_image(const word *a, word image) {
  const struct { uint32_t type; size_t sizes[6]; uint32_t levels[2]; word buffer; } *description = (const void *)a[3];
  const char *refused = setting("aliasing");
  if (refused) {
    word *entry = images[made++ % MOST];
    entry[0] = image, entry[1] = description->type == IMAGE_2D || !strcmp(refused, "any") ? description->buffer : 0;
  }
  return image;
}

static int is_over(word image, word buffer) {
  for (unsigned age = 1; buffer && age <= made && age <= MOST; age++) {
    if (images[(made - age) % MOST][0] == image) return images[(made - age) % MOST][1] == buffer;
  }
  return 0;
}

int32_t argument_fault(const word *a) {
  uint32_t index = a[1];
  if (setting("argument_bytes") && 8 * (index + 1) > (uint32_t)atoi(setting("argument_bytes"))) return OUT_OF_RESOURCES;
  if (!setting("aliasing") || index >= MOST) return 0;
  word own = earlier[index] = a[2] == sizeof(word) ? *(word *)a[3] : 0;
  for (uint32_t i = 0; i < index; i++) {
    if (is_over(own, earlier[i]) || is_over(earlier[i], own)) return INVALID_OPERATION;
  }
  return 0;
}
