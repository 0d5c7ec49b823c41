/* Finding ONNX Runtime, Python and this library, on Windows. */
#define PSAPI_VERSION 2
#include <windows.h>
/* These come after it. */
#include <psapi.h>
#include <tlhelp32.h>

#include "bridge.h"

const our_OrtApiBase* find_host(void) {
  const HMODULE library = GetModuleHandleW(L"onnxruntime.dll"); /* NULL stands for the program itself. */
  const our_OrtApiBase* (*get)(void) = (const our_OrtApiBase* (*)(void))(function)GetProcAddress(library, "OrtGetApiBase");
  return get ? get() : NULL;
}

ref own_path(void) {
  static wchar_t path[32768];
  HMODULE library = NULL;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, path, &library);
  GetModuleFileNameW(library, path, ARRAYSIZE(path));
  GetShortPathNameW(path, path, ARRAYSIZE(path)); /* ORT refuses a plugin whose path the local code page can't spell. */
  return (ref)path;
}

/* ORT unloads a plugin that is unregistered, and Go's runtime can't be. Finding the path pins the library. */
__attribute__((constructor)) static void stay_loaded(void) { own_path(); }

/* A process's threads are listed in the order in which they started. */
static DWORD first_thread(void) {
  const HANDLE threads = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 thread = {.dwSize = sizeof thread};
  bool more = Thread32First(threads, &thread);
  while (more && thread.th32OwnerProcessID != GetCurrentProcessId()) more = Thread32Next(threads, &thread);
  CloseHandle(threads);
  return more ? thread.th32ThreadID : 0;
}

bool on_main_thread(void) {
  static _Atomic DWORD main_thread;
  if (!main_thread) main_thread = first_thread();
  return main_thread == GetCurrentThreadId();
}

function find_in_python(const char* name) {
  HMODULE libraries[256]; /* Python is among the first. */
  DWORD bytes = 0;
  EnumProcessModules(GetCurrentProcess(), libraries, sizeof libraries, &bytes);
  function found = NULL;
  for (DWORD i = 0; !found && i < min(bytes, sizeof libraries) / sizeof *libraries; i++) found = (function)GetProcAddress(libraries[i], name);
  return found;
}
