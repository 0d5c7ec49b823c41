/* Finding ONNX Runtime and this library, on Windows. */
#include <windows.h>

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
  return (ref)path;
}

/* ORT unloads a plugin that is unregistered, and Go's runtime can't be. Finding the path pins the library. */
__attribute__((constructor)) static void stay_loaded(void) { own_path(); }

bool python_is_interrupted(void) { return false; }
