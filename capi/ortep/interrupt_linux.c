/* Seeing Ctrl-C in Python, which only makes a note of it. Elsewhere it ends the process or calls the program's handler. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bridge.h"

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
