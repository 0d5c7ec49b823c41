// Describing another device.
//
//   name, driver    texts for the device
//   command_buffer  the revision of cl_khr_command_buffer, such as 0.9.4. Without it, the device has none
//   simultaneous    if set, it has the capability of simultaneous use

#include "standin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARGUMENT_BYTES = 0x1017, FLOAT_CONFIG = 0x101B, CORRECTLY_ROUNDED = 1 << 7 };
enum { NAME = 0x102B, DRIVER = 0x102D, EXTENSION_NAMES = 0x1030, VERSIONS = 0x1060, CAPABILITIES = 0x12A9, REQUIRED_QUEUE };

static word text(const word *a, const char *value) { return answer(a + 2, value, strlen(value) + 1); }

static word extensions(const word *a) {
  char all[8192], kept[8192] = "", *rest;
  int32_t status = REAL(clGetDeviceInfo, a[0], a[1], sizeof all - 64, (word)all);
  for (char *name = status ? NULL : strtok_r(all, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
    if (!strstr(name, "command_buffer")) strcat(strcat(kept, name), " ");
  }
  return status ? (word)status : text(a, setting("command_buffer") ? strcat(kept, "cl_khr_command_buffer") : kept);
}

uint32_t revision(void) {
  unsigned major = 0, minor = 0, patch = 0;
  if (setting("command_buffer")) sscanf(setting("command_buffer"), "%u.%u.%u", &major, &minor, &patch);
  return major << 22 | minor << 12 | patch;
}

static word float_config(const word *a) {
  uint64_t config;
  int32_t status = REAL(clGetDeviceInfo, a[0], a[1], sizeof config, (word)&config);
  if (setting("division_error")) config &= ~CORRECTLY_ROUNDED;
  return status ? (word)status : answer(a + 2, &config, sizeof config);
}

OVERRIDE(clGetDeviceInfo) {
  struct { uint32_t version; char name[64]; } versions[] = {{1, "cl_khr_command_buffer_multi_device"}, {revision(), "cl_khr_command_buffer"}};
  uint64_t capabilities = setting("simultaneous") ? 1 << 2 : 0, none = 0;
  switch ((uint32_t)a[1]) {
    case NAME: return setting("name") ? text(a, setting("name")) : real(id_clGetDeviceInfo, a);
    case DRIVER: return setting("driver") ? text(a, setting("driver")) : real(id_clGetDeviceInfo, a);
    case ARGUMENT_BYTES: return setting("argument_bytes") ? answer(a + 2, &(size_t){atol(setting("argument_bytes"))}, sizeof(size_t)) : real(id_clGetDeviceInfo, a);
    case FLOAT_CONFIG: return float_config(a);
    case EXTENSION_NAMES: return extensions(a);
    case VERSIONS: return answer(a + 2, versions, sizeof versions);
    case CAPABILITIES: return answer(a + 2, &capabilities, sizeof capabilities);
    case REQUIRED_QUEUE: return answer(a + 2, &none, sizeof none);
  }
  return real(id_clGetDeviceInfo, a);
}
