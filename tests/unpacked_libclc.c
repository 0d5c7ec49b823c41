/* Preloaded by scripts/test-rusticl. Mesa opens libclc by a fixed path, and this finds it under ROOT instead. */
#include <linux/fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int open64(const char* path, int flags, int mode) {
  char moved[4096];
  snprintf(moved, sizeof moved, "%s%s", strstr(path, "/usr/lib/clc/") == path ? ROOT : "", path);
  return syscall(SYS_openat, AT_FDCWD, moved, flags, mode);
}
