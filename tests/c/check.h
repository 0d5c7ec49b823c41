/* Checks that end the test at the first failure. */
#ifndef CHECK_H
#define CHECK_H

#include <ort_cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void require(int holds, const char* what, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\nThe last error was: %s\n", file, line, what, ort_cl_last_error());
  exit(1);
}

#define CHECK(...) require((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define OK(call) CHECK((call) == ORT_CL_OK)
#define FAILS(call, code, says) CHECK((call) == (code) && strstr(ort_cl_last_error(), says) != NULL)
#define REFUSED(call, says) FAILS(call, ORT_CL_INVALID_ARGUMENT, says)

#endif
