/* A forked child has none of the Go runtime's threads, and would hang in Go. So each way in checks this flag first. */
#ifndef ORT_CL_FORK_H
#define ORT_CL_FORK_H

#include <pthread.h>

#define FORK_MESSAGE                                                                        \
  "ort_cl can't be used in a process that was forked after loading it; start workers with " \
  "spawn (in Python, multiprocessing.get_context(\"spawn\")), or first use ort_cl after forking"

static int forked;

#ifndef _WIN32
static void note_fork(void) { forked = 1; }

__attribute__((constructor)) static void watch_for_fork(void) { pthread_atfork(NULL, NULL, note_fork); }
#endif

#endif
