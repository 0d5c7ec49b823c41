/* Preloaded into Wine, which suspends threads and grows stacks with signals. A Linux OpenCL runtime would take them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <string.h>

int sigaction(int number, const struct sigaction* action, struct sigaction* old) {
  int (*real)(int, const struct sigaction*, struct sigaction*) = dlsym(RTLD_NEXT, "sigaction");
  Dl_info caller;
  const int from_runtime = dladdr(__builtin_return_address(0), &caller) && !strstr(caller.dli_fname, "wine");
  return real(number, from_runtime ? NULL : action, old);
}
