/* Seeing Ctrl-C in Python, which only makes a note of it. Elsewhere it ends the process or calls the program's handler. */
#include <signal.h>

#include "bridge.h"

/* These are from Python's stable ABI. Only the main thread finds and calls them. */
static int (*Py_IsInitialized)(void), (*PyGILState_Ensure)(void), (*PyOS_InterruptOccurred)(void);
static void (*PyGILState_Release)(int), (*PyErr_SetInterrupt)(void), (*PyErr_Clear)(void), (*Py_DecRef)(void*);
static void *(*PyGILState_GetThisThreadState)(void), *(*PyImport_AddModule)(const char*);
static void *(*PyObject_GetAttrString)(void*, const char*), *(*PyObject_CallMethod)(void*, const char*, const char*, ...);

#define FIND(name) (name = (__typeof__(name))find_in_python(#name))

static bool has_python(void) {
  return PyObject_CallMethod ||
         (FIND(Py_IsInitialized) && FIND(PyGILState_Ensure) && FIND(PyOS_InterruptOccurred) && FIND(PyGILState_Release) &&
          FIND(PyErr_SetInterrupt) && FIND(PyErr_Clear) && FIND(Py_DecRef) && FIND(PyGILState_GetThisThreadState) &&
          FIND(PyImport_AddModule) && FIND(PyObject_GetAttrString) && FIND(PyObject_CallMethod));
}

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
  if (!on_main_thread() || !has_python() || !Py_IsInitialized() || !PyGILState_GetThisThreadState()) return false;
  const int state = PyGILState_Ensure();
  const bool interrupted = python_raises_on_interrupt() && PyOS_InterruptOccurred();
  if (interrupted) PyErr_SetInterrupt(); /* Asking has cleared the note, and KeyboardInterrupt must still be raised. */
  PyGILState_Release(state);
  return interrupted;
}
