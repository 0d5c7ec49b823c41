/* The table of functions that the program is given. */
#include <stdio.h>
#include <string.h>

#include "loader.h"

const function* real;
static const our_OrtApiBase* real_base;

/* ORT doesn't say how long its table is, so only the part that ort.h knows of is copied. Every other slot gets a function
 * that reads the real slot when it is called, which a program does only if it exists. ORT's arguments are integers and
 * pointers, and callers clean up the stack, so one signature serves for all. */
#define WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n, T o, T p
#define DEFINE(slot) \
  static ref forward_##slot(WORDS(ref)) { return ((ref(*)(WORDS(ref)))real[slot])(WORDS()); }
#define NAME(slot) (function) forward_##slot,

#define TIMES_8(M, n) M(n##0) M(n##1) M(n##2) M(n##3) M(n##4) M(n##5) M(n##6) M(n##7)
#define TIMES_64(M, n) \
  TIMES_8(M, n##0) TIMES_8(M, n##1) TIMES_8(M, n##2) TIMES_8(M, n##3) TIMES_8(M, n##4) TIMES_8(M, n##5) TIMES_8(M, n##6) TIMES_8(M, n##7)
/* 640 slots, numbered in octal. ORT adds a few in each release. */
#define EVERY_SLOT(M)                                                                                        \
  TIMES_64(M, 00) TIMES_64(M, 01) TIMES_64(M, 02) TIMES_64(M, 03) TIMES_64(M, 04) TIMES_64(M, 05) TIMES_64(M, 06) \
  TIMES_64(M, 07) TIMES_64(M, 010) TIMES_64(M, 011)

EVERY_SLOT(DEFINE)
static function table[] = {EVERY_SLOT(NAME)};

/* Asking an ORT for a version that it lacks prints an error, so its release is read instead: 1.N has version N. */
int api_version_of(const our_OrtApiBase* base) {
  int major = 0, minor = 0;
  sscanf(base->GetVersionString(), "%d.%d", &major, &minor);
  return major > 1 ? NEWEST_API : minor;
}

static const function* get_api(uint32_t version) { return real_base->GetApi(version) ? table : NULL; }

const our_OrtApiBase* serve(const our_OrtApiBase* base) {
  static our_OrtApiBase stand_in = {.GetApi = get_api};
  const int version = api_version_of(base);
  real_base = base;
  real = base->GetApi(version < NEWEST_API ? version : NEWEST_API);
  if (version >= OLDEST_API) memcpy(table, real, (version < NEWEST_API ? OLDEST_API_FUNCTIONS : NEWEST_API_FUNCTIONS) * sizeof *table);
  replace_session_functions(table);
  stand_in.GetVersionString = base->GetVersionString;
  return &stand_in;
}
