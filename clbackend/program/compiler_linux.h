#include <stdint.h>

// A process that has this variable is a compiler. The value changes with the messages, since the library's file may
// be replaced while its host runs.
#define COMPILER_VARIABLE "ORT_CL_IS_COMPILER"
#define COMPILER_PROTOCOL "1"

// The program that starts a compiler, or NULL if there is none, and its argument, or NULL.
extern const char *compiler_command[2];
extern char **environ;

// Returns the path of the library that holds an address.
const char *library_at(uintptr_t address);
