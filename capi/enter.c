/* Entering Go, and the public functions that don't. */
#include "enter.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "_cgo_export.h"
#include "fork.h"

static pthread_key_t last_error;

__attribute__((constructor)) static void start(void) { pthread_key_create(&last_error, free); }

void remember_error(char* message) {
  free(pthread_getspecific(last_error));
  pthread_setspecific(last_error, message);
}

static atomic_int calls_in_progress;

int may_enter(void) {
  if (!forked) calls_in_progress++;
  return !forked;
}

ort_cl_status leave(ort_cl_status status) {
  calls_in_progress--;
  return status;
}

static void* wait_in_go(void* unused) {
  goWaitForAbandoned();
  return unused;
}

/* At exit this thread may have lost its signal stack, as it does to Python's faulthandler. Go aborts if it preempts such
 * a thread, so a new one waits. */
static void wait_for_abandoned(void) {
  pthread_t waiter;
  if (forked) return;
  if (pthread_create(&waiter, NULL, wait_in_go, NULL) == 0) {
    pthread_join(waiter, NULL);
  } else {
    goWaitForAbandoned();
  }
}

void wait_at_exit(void) {
#ifndef _WIN32 /* There, a library's exit handlers run after the other threads have been ended. */
  atexit(wait_for_abandoned);
#endif
}

void ort_cl_wait_for_calls(void) {
  const struct timespec millisecond = {0, 1000 * 1000};
  for (int waited = 0; !forked && calls_in_progress > 0 && waited < 10 * 1000; waited++) nanosleep(&millisecond, NULL);
  wait_for_abandoned();
}

const char* ort_cl_version(void) { return ORT_CL_VERSION; }

uint32_t ort_cl_api_version(void) { return ORT_CL_API_VERSION; }

const char* ort_cl_last_error(void) {
  const char* message = pthread_getspecific(last_error);
  if (forked) return FORK_MESSAGE;
  return message ? message : "";
}

void ort_cl_free(char* text) { free(text); }
