/* The loader passes for ONNX Runtime (ORT) in programs that can't be changed. It gives them the real one's functions,
 * except that a new session gets the plugin. It is plain C, so that it costs nothing in a program that makes no session. */
#ifndef ORT_CL_LOADER_H
#define ORT_CL_LOADER_H

#include <stddef.h>

#include "../ortep/ort.h"

/* A library's OrtGetApiBase. */
typedef const our_OrtApiBase* (*entry_point)(void);

enum { LONGEST_PATH = 4096, LONGEST_MESSAGE = 2 * LONGEST_PATH };

/* ---- runtime.c: which ORT the program gets ---- */

/* Returns what stands for the program's own ORT, or for an installed one if own is NULL. Without any it is NULL. */
const our_OrtApiBase* stand_in_for(entry_point own);
/* Says why the plugin can't be used with the ORT that is served, or is empty. */
extern char runtime_fault[LONGEST_MESSAGE];
/* Says that the program's own ORT was replaced, or is empty. */
extern char runtime_note[LONGEST_MESSAGE];

/* ---- table.c: the table that the program calls ---- */

/* The real table. */
extern const function* real;
/* Makes a base that gives the changed table. Only one ORT can be served. */
const our_OrtApiBase* serve(const our_OrtApiBase* base);
/* Returns the latest version of the API that an ORT has. */
int api_version_of(const our_OrtApiBase* base);

/* ---- sessions.c: the functions that differ ---- */

void replace_session_functions(function* table);
/* What OrtSessionOptionsAppendExecutionProvider_CPU does, apart from putting that provider before the plugin. */
ref configure_cpu(const our_OrtApiBase* base, ref options, int use_arena);

/* ---- report.c ---- */

/* Writes "ort_cl warning: ..." to standard error. With a topic, only the first of a launch is written. */
void warn(const char* topic, const char* format, ...) __attribute__((format(printf, 2, 3)));
/* Tells `ort-cl launch` that there has been a session. */
void note_session(void);

/* ---- linux.c or windows.c: all that depends on the system, the exported functions included ---- */

/* ORT's paths are of this type. */
#ifdef _WIN32
typedef wchar_t path_char;
#else
typedef char path_char;
#endif

/* Guards the loader's state. A thread may hold it more than once. */
void lock(void);
void unlock(void);
/* A launch's processes share a folder, with a file for each thing that has happened. This makes one, and reports
 * whether it is new. Without a launch, it is. */
bool is_first_of_launch(const char* topic);
/* Writes UTF-8 to standard error. */
void write_error(const char* text);
/* Returns the path of libort_cl. */
const path_char* plugin_path(void);
/* Returns the path of a copy of it, which loads as another library. */
const path_char* plugin_copy_path(void);
/* Returns the path of an ORT, for a message. */
const char* path_of(entry_point runtime);
/* Reports whether an ORT exports a function. */
bool exports(entry_point runtime, const char* name);
/* Loads the ORT that ORT_CL_ONNXRUNTIME names, or else one of those that are installed and have plugins, or gives NULL. */
entry_point installed_runtime(void);
/* Calls a function that may load the plugin, without harm to the program. */
ref loading_plugin(ref (*load)(ref), ref argument);

#endif
