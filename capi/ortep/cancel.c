/* Seeing that a run should stop, which ORT's interface has no way to say. */
#define _GNU_SOURCE
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bridge.h"

/* ---- RunOptions.terminate ---- */

/* ORT has functions that set and clear the flag, but none that reads it. So its place is found by trying those on
 * options of our own. They begin with two integers and a string, and have a map after the flag. */
enum { SEARCHED_BYTES = 64 };
static int flag_offset = -1;

static ref call(int slot, ref argument) { return call_host(slot, (arguments){{argument}}); }

static bool succeeds(int slot, ref argument) {
  const ref status = call(slot, argument);
  if (status) call(OrtApi_ReleaseStatus, status);
  return !status;
}

bool find_terminate_flag(void) {
  char before[SEARCHED_BYTES], set[SEARCHED_BYTES], *options;
  if (!succeeds(OrtApi_CreateRunOptions, (ref)&options)) return false;
  memcpy(before, options, sizeof before);
  succeeds(OrtApi_RunOptionsSetTerminate, (ref)options);
  memcpy(set, options, sizeof set);
  succeeds(OrtApi_RunOptionsUnsetTerminate, (ref)options);
  int changed = 0, at = 0;
  for (int i = 0; i < SEARCHED_BYTES; i++) {
    if (set[i] != before[i]) changed++, at = i;
  }
  if (changed == 1 && before[at] == 0 && set[at] == 1 && options[at] == 0) flag_offset = at;
  call(OrtApi_ReleaseRunOptions, (ref)options);
  return flag_offset >= 0;
}

/* The run that this thread is in. A partition that ORT_PARALLEL gives to a thread of its pool finds none. */
static _Thread_local struct {
  uintptr_t provider;
  char* options;
} current;

void note_run(uintptr_t provider, ref options) { current.provider = provider, current.options = (char*)options; }

char* terminate_flag(uintptr_t provider) {
  return flag_offset >= 0 && current.provider == provider && current.options ? current.options + flag_offset : NULL;
}

/* ---- Ctrl-C. Elsewhere it ends the process or calls the program's handler, but Python only makes a note of it. ---- */

/* These are from Python's stable ABI, and NULL in a process without it. */
#define WEAK extern __attribute__((weak))
WEAK int Py_IsInitialized(void), PyGILState_Ensure(void), PyOS_InterruptOccurred(void);
WEAK void PyGILState_Release(int), PyErr_SetInterrupt(void), PyErr_Clear(void), Py_DecRef(void*);
WEAK void *PyGILState_GetThisThreadState(void), *PyImport_AddModule(const char*);
WEAK void *PyObject_GetAttrString(void*, const char*), *PyObject_CallMethod(void*, const char*, const char*, ...);

/* A program's own handler may want the run to go on. */
static bool python_raises_on_interrupt(void) {
  void* module = PyImport_AddModule("_signal");
  void* usual = module ? PyObject_GetAttrString(module, "default_int_handler") : NULL;
  void* handler = usual ? PyObject_CallMethod(module, "getsignal", "i", SIGINT) : NULL;
  if (!handler) PyErr_Clear();
  Py_DecRef(usual), Py_DecRef(handler);
  return handler && handler == usual;
}

bool python_is_interrupted(void) {
  if (!Py_IsInitialized || syscall(SYS_gettid) != getpid() || !Py_IsInitialized() || !PyGILState_GetThisThreadState()) {
    return false;
  }
  const int state = PyGILState_Ensure();
  const bool interrupted = python_raises_on_interrupt() && PyOS_InterruptOccurred();
  if (interrupted) PyErr_SetInterrupt(); /* Asking has cleared the note, and KeyboardInterrupt must still be raised. */
  PyGILState_Release(state);
  return interrupted;
}
