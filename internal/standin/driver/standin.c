// Passing calls on, counting them, stalling them, and failing one.
//
//   fail_at    the number of the call that fails, counted from standin_reset
//   fail_only  a function's name: only its calls count toward fail_at
//   fail_with  the status that it gives

#include "standin.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define WORDS word a0, word a1, word a2, word a3, word a4, word a5, word a6, word a7, word a8, word a9, word a10, word a11
typedef word function(WORDS);

word (*overrides[FUNCTIONS])(word *a);
static function *originals[FUNCTIONS];
static atomic_long counts[FUNCTIONS], since_failure[FUNCTIONS], counted, objects;
static const char *_Atomic failed;
static atomic_int stalls = FUNCTIONS, stalls_after, stalled;

// Settings change only while no call is running.
enum { MOST_SETTINGS = 32 };
static struct { char *name, *value; } settings[MOST_SETTINGS];

const char *setting(const char *name) {
  for (int i = 0; i < MOST_SETTINGS && settings[i].name; i++) {
    if (!strcmp(settings[i].name, name)) return settings[i].value;
  }
  return NULL;
}

word answer(const word *a, const void *value, size_t size) {
  if (a[1] && a[0] < size) return INVALID_VALUE;
  if (a[1]) memcpy((void *)a[1], value, size);
  if (a[2]) *(size_t *)a[2] = size;
  return 0;
}

word real(int id, const word a[ARGUMENTS]) {
  if (!originals[id]) return (word)INVALID_VALUE;
  return originals[id](a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

static int gives_event(int id, const word *a) {
  return (id == id_clEnqueueReadBuffer || id == id_clEnqueueWriteBuffer || id == id_clEnqueueNDRangeKernel) && a[8];
}

static word dispatch(int id, const char *name, int change, int status_at, word *a) {
  const char *at = setting("fail_at"), *only = setting("fail_only");
  int fails = (!only || !strcmp(only, name)) && ++counted == (at ? atol(at) : 0);
  word result = 0;
  counts[id]++;
  if (id == stalls && counts[stalls_after]) {
    for (stalled++; id == stalls;) usleep(1000);
    stalled--;
  }
  since_failure[id] += failed && change >= 0;
  // A release that fails still releases, since its caller could do no more.
  if (!fails || change < 0) {
    result = overrides[id] ? overrides[id](a) : real(id, a);
    if (status_at ? result != 0 : (int32_t)result == 0) objects += change + gives_event(id, a);
  }
  if (!fails) return result;
  failed = name;
  int32_t code = atoi(setting("fail_with"));
  if (status_at && a[status_at]) *(int32_t *)a[status_at] = code;
  return status_at ? 0 : (word)code;
}

#define DEFINE(name, change, status_at)                                                                                \
  EXPORT word name(WORDS) {                                                                                            \
    return dispatch(id_##name, #name, change, status_at, (word[]){a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11}); \
  }
CORE(DEFINE)
EXTENSIONS(DEFINE)

#define DESCRIBE(name, change, status_at) {#name, name},
static const struct { const char *name; function *address; } functions[] = {CORE(DESCRIBE) EXTENSIONS(DESCRIBE)};

static int find(const char *name) {
  int id = 0;
  while (id < FUNCTIONS && strcmp(functions[id].name, name)) id++;
  return id;
}

EXPORT function *clGetExtensionFunctionAddressForPlatform(word platform, const char *name) {
  (void)platform;
  return find(name) < FUNCTIONS ? functions[find(name)].address : NULL;
}

int standin_wrap(const char *library) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  for (int id = 0; handle && id < FUNCTIONS; id++) originals[id] = (function *)dlsym(handle, functions[id].name);
  return originals[id_clGetPlatformIDs] != NULL;
}

EXPORT void standin_set(const char *name, const char *value) {
  int i = 0;
  while (settings[i].name && strcmp(settings[i].name, name)) i++;
  if (!settings[i].name) settings[i].name = strdup(name);
  free(settings[i].value);
  settings[i].value = *value ? strdup(value) : NULL;
}

// Starts counting calls again.
EXPORT void standin_reset(void) {
  for (int id = 0; id < FUNCTIONS; id++) counts[id] = since_failure[id] = 0;
  counted = 0;
  failed = NULL;
}

// Makes a function's calls hang once another has been called, from now until the name is "". Any thread may call it.
EXPORT void standin_stall(const char *name, const char *after) {
  if (*name) counts[stalls_after = find(after)] = 0;
  stalls = find(name);
}

EXPORT int standin_stalled(void) { return stalled; }

// Counts a function's calls, or "calls" toward fail_at, or live "objects".
EXPORT long standin_count(const char *name) {
  if (find(name) < FUNCTIONS) return counts[find(name)];
  return !strcmp(name, "calls") ? counted : !strcmp(name, "objects") ? objects : -1;
}

// Counts a function's calls since one was made to fail. Releases don't count.
EXPORT long standin_since_failure(const char *name) { return find(name) < FUNCTIONS ? since_failure[find(name)] : -1; }

// Returns the name of the call that was made to fail, or NULL.
EXPORT const char *standin_failed(void) { return failed; }
