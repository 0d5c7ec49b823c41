/* The loader on Windows, where a program reaches it by its path, or finds it under the name onnxruntime.dll. */
#include <stdio.h>
#include <windows.h>

#include "loader.h"

#define EXPORT __declspec(dllexport)

static CRITICAL_SECTION mutex;
static wchar_t own_folder[LONGEST_PATH];

void lock(void) { EnterCriticalSection(&mutex); }
void unlock(void) { LeaveCriticalSection(&mutex); }

static HMODULE library_at(const void* address) {
  HMODULE library = NULL;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, address, &library);
  return library;
}

__attribute__((constructor)) static void start(void) {
  InitializeCriticalSection(&mutex);
  GetModuleFileNameW(library_at(&mutex), own_folder, LONGEST_PATH);
  *wcsrchr(own_folder, L'\\') = 0;
}

/* Writes the full path that a variable gives, or else that of a file near the loader. */
static const wchar_t* locate(wchar_t* path, const wchar_t* variable, const wchar_t* nearby) {
  wchar_t given[LONGEST_PATH] = L"";
  if (!GetEnvironmentVariableW(variable, given, LONGEST_PATH)) _snwprintf(given, LONGEST_PATH - 1, L"%ls\\%ls", own_folder, nearby);
  GetFullPathNameW(given, LONGEST_PATH, path, NULL);
  return path;
}

const path_char* plugin_path(void) {
  static wchar_t path[LONGEST_PATH];
  locate(path, L"ORT_CL_NATIVE_LIBRARY", L"ort_cl.dll");
  GetShortPathNameW(path, path, LONGEST_PATH); /* ORT refuses a plugin whose path the local code page can't spell. */
  return path;
}

/* There is none, so a second ORT gets the plugin's own message. */
const path_char* plugin_copy_path(void) { return plugin_path(); }

/* A message has two paths at most. */
const char* path_of(entry_point runtime) {
  static char paths[2][LONGEST_PATH];
  static int last;
  wchar_t wide[LONGEST_PATH] = L"";
  GetModuleFileNameW(library_at(runtime), wide, LONGEST_PATH);
  WideCharToMultiByte(CP_UTF8, 0, wide, -1, paths[last ^= 1], LONGEST_PATH, NULL, NULL);
  return paths[last];
}

bool exports(entry_point runtime, const char* name) { return GetProcAddress(library_at(runtime), name); }

/* The folder above may be anyone's, unless this one is Python's package. */
static bool is_in_package(void) {
  wchar_t path[LONGEST_PATH] = L"";
  _snwprintf(path, LONGEST_PATH - 1, L"%ls\\__init__.py", own_folder);
  return GetFileAttributesW(path) != INVALID_FILE_ATTRIBUTES;
}

entry_point installed_runtime(void) {
  wchar_t path[LONGEST_PATH];
  locate(path, L"ORT_CL_ONNXRUNTIME", is_in_package() ? L"..\\onnxruntime\\capi\\onnxruntime.dll" : L"onnxruntime_stock.dll");
  const HMODULE library = LoadLibraryExW(path, NULL, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  return library && library != library_at(&mutex) ? (entry_point)(function)GetProcAddress(library, "OrtGetApiBase") : NULL;
}

ref loading_plugin(ref (*load)(ref), ref argument) { return load(argument); }

bool is_first_of_launch(const char* topic) {
  wchar_t folder[LONGEST_PATH] = L"", path[LONGEST_PATH] = L"";
  if (!GetEnvironmentVariableW(L"ORT_CL_LAUNCH_DIR", folder, LONGEST_PATH)) return true;
  _snwprintf(path, LONGEST_PATH - 1, L"%ls\\%hs", folder, topic);
  const HANDLE mark = CreateFileW(path, GENERIC_WRITE, 0, NULL, CREATE_NEW, 0, NULL);
  if (mark == INVALID_HANDLE_VALUE) return GetLastError() != ERROR_FILE_EXISTS;
  CloseHandle(mark);
  return true;
}

/* A console would read bytes in its own code page. */
void write_error(const char* text) {
  wchar_t wide[LONGEST_MESSAGE];
  DWORD written;
  const int length = MultiByteToWideChar(CP_UTF8, 0, text, strlen(text), wide, LONGEST_MESSAGE);
  const HANDLE stream = GetStdHandle(STD_ERROR_HANDLE);
  if (!WriteConsoleW(stream, wide, length, &written, NULL)) WriteFile(stream, text, strlen(text), &written, NULL);
}

/* Programs import these by number. Sorted by name, as the linker does, they get ORT's 1 and 2. */
EXPORT const our_OrtApiBase* OrtGetApiBase(void) { return stand_in_for(NULL); }

EXPORT ref OrtSessionOptionsAppendExecutionProvider_CPU(ref options, int use_arena) {
  return configure_cpu(OrtGetApiBase(), options, use_arena);
}
