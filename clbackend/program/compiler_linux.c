// The compiler's process. It is the host's own executable or this library, started again, and it never reaches Go or
// the host's main. compiler.go is the other end of its pipes.
#define _GNU_SOURCE
#include "compiler_linux.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { REQUESTS = 3, ANSWERS = 4, MOST_HANDLES = 64 };
enum { DEVICE_NAME = 0x102B, DRIVER_VERSION = 0x102D, DEVICE_UUID = 0x106A, CONTEXT_PLATFORM = 0x1084 };
enum { BINARY_SIZES = 0x1165, BINARIES = 0x1166, BUILD_LOG = 0x1183 };
// These are places in a driver's dispatch table.
enum {
  clGetDeviceIDs = 2, clGetDeviceInfo = 3, clCreateContext = 4, clCreateProgramWithSource = 26,
  clCreateProgramWithBinary = 27, clReleaseProgram = 29, clBuildProgram = 30, clGetProgramInfo = 32,
  clGetProgramBuildInfo = 33,
};

typedef uintptr_t word;
typedef word function(word, word, word, word, word, word, word);
typedef struct { char *data; size_t size; } message;

static void *library;
static int installable;
static word platform, device, context;
static FILE *requests, *answers;

static word call(int index, const char *name, const word a[7]) {
  function *f = installable ? (*(function ***)platform)[index] : (function *)dlsym(library, name);
  return f(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
}
#define CREATE(name, ...) call(name, #name, (word[7]){__VA_ARGS__})
#define CALL(name, ...) ((int32_t)CREATE(name, __VA_ARGS__))

static message receive(void) {
  uint64_t size;
  if (fread(&size, sizeof size, 1, requests) != 1) _exit(0);
  char *data = calloc(size + 1, 1);
  if (!data || fread(data, 1, size, requests) != size) _exit(0);
  return (message){data, size};
}

static void answer(int32_t status, const char *data, uint64_t size) {
  fwrite(&status, sizeof status, 1, answers);
  fwrite(&size, sizeof size, 1, answers);
  fwrite(data, 1, size, answers);
  fflush(answers);
}

static void give_up(const char *reason) {
  answer(-1, reason, strlen(reason));
  _exit(0);
}

// watch ends the process with its host, even in the middle of a build. A fork of the host may hold the pipe open.
static void *watch(void *host) {
  struct pollfd pipe = {.fd = REQUESTS};
  while (poll(&pipe, 1, 200) <= 0 && getppid() == (pid_t)(word)host) {}
  kill(-getpid(), SIGKILL);
  _exit(0);
}

// detach gives up what the host has passed on: its files, and its share of the terminal's signals.
static void detach(void) {
  setsid();
  prctl(PR_SET_NAME, "ort_cl compiler");
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  unsetenv(COMPILER_VARIABLE);
  DIR *files = opendir("/proc/self/fd");
  for (struct dirent *file; files && (file = readdir(files));) {
    if (atoi(file->d_name) > ANSWERS && atoi(file->d_name) != dirfd(files)) close(atoi(file->d_name));
  }
  pthread_t watcher;
  pthread_create(&watcher, NULL, watch, (void *)(word)getppid());
}

// reports allows for the spaces that drivers put round a name.
static int reports(word property, message wanted) {
  char value[1024] = {0};
  if (wanted.size > sizeof value / 2 || CALL(clGetDeviceInfo, device, property, sizeof value / 2, (word)value)) return 0;
  if (property == DEVICE_UUID) return !memcmp(value, wanted.data, wanted.size);
  const char *text = value + strspn(value, " "), *rest = text + wanted.size;
  return !strncmp(text, wanted.data, wanted.size) && !rest[strspn(rest, " \n")];
}

static void open_device(void) {
  message path = receive(), entry = receive(), name = receive(), driver = receive(), uuid = receive();
  if (!(library = dlopen(path.data, RTLD_LAZY))) give_up(dlerror());
  installable = strcmp(entry.data, "clGetPlatformIDs") != 0;
  void *(*look_up)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
  int32_t (*list)(uint32_t, word *, uint32_t *) = installable && look_up ? look_up(entry.data) : NULL;
  if (!list) list = dlsym(library, entry.data);
  word platforms[MOST_HANDLES] = {0};
  uint32_t count;
  if (!list || list(0, NULL, &count) || list(MOST_HANDLES - 1, platforms, NULL)) give_up("it finds no platform");
  for (word *p = platforms; (platform = *p); p++) {
    word devices[MOST_HANDLES] = {0};
    CALL(clGetDeviceIDs, platform, 0xFFFFFFFF, MOST_HANDLES - 1, (word)devices);
    for (word *d = devices; (device = *d); d++) {
      if (!reports(DEVICE_NAME, name) || !reports(DRIVER_VERSION, driver)) continue;
      if (uuid.size && !reports(DEVICE_UUID, uuid)) continue;
      context = CREATE(clCreateContext, (word)(word[]){CONTEXT_PLATFORM, platform, 0}, 1, (word)&device);
      if (!context) give_up("it can't make a context");
      answer(0, "", 0);
      return;
    }
  }
  give_up("it doesn't find the device");
}

// build answers with a binary if it was given source, and with the compiler's log if that failed.
static void build(int is_source, message options, message text) {
  int32_t status = 0;
  word program = is_source ? CREATE(clCreateProgramWithSource, context, 1, (word)&text.data, 0, (word)&status)
                           : CREATE(clCreateProgramWithBinary, context, 1, (word)&device, (word)&text.size,
                                    (word)&text.data, 0, (word)&status);
  message result = {NULL, 0};
  if (program && (status = CALL(clBuildProgram, program, 1, (word)&device, (word)options.data))) {
    CALL(clGetProgramBuildInfo, program, device, BUILD_LOG, 0, 0, (word)&result.size);
    result.data = calloc(result.size + 1, 1);
    CALL(clGetProgramBuildInfo, program, device, BUILD_LOG, result.size, (word)result.data);
    result.size = strlen(result.data);
  } else if (program && is_source) {
    CALL(clGetProgramInfo, program, BINARY_SIZES, sizeof result.size, (word)&result.size);
    result.data = calloc(result.size + 1, 1);
    status = CALL(clGetProgramInfo, program, BINARIES, sizeof result.data, (word)&result.data);
  }
  answer(status, result.data ? result.data : "", result.size);
  if (program) CALL(clReleaseProgram, program);
  free(result.data);
}

// This is also the library's entry point, which is reached without a call. cgo allows no underscore in the name of one.
#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void serveAsCompiler(void) {
  const char *protocol = getenv(COMPILER_VARIABLE);
  if (!protocol || strcmp(protocol, COMPILER_PROTOCOL)) _exit(1);
  detach();
  if (!(requests = fdopen(REQUESTS, "r")) || !(answers = fdopen(ANSWERS, "w"))) _exit(1);
  for (open_device();;) {
    message kind = receive(), options = receive(), text = receive();
    build(!strcmp(kind.data, "source"), options, text);
    free(kind.data), free(options.data), free(text.data);
  }
}

const char *compiler_command[2];

// Without a command, as when constructors aren't run, the host's own main would start in the compiler's place.
__attribute__((constructor(101))) static void find_command(void) {
  Dl_info own, executable, linker;
  if (getauxval(AT_SECURE) || !dladdr(compiler_command, &own) || !dladdr((void *)getauxval(AT_PHDR), &executable)) return;
  word entry = (word)own.dli_fbase + ((ElfW(Ehdr) *)own.dli_fbase)->e_entry;
  if (own.dli_fbase == executable.dli_fbase) {
    if (getenv(COMPILER_VARIABLE)) serveAsCompiler();
    compiler_command[0] = "/proc/self/exe";
  } else if (entry == (word)serveAsCompiler && dladdr((void *)getauxval(AT_BASE), &linker) &&
             (compiler_command[1] = realpath(own.dli_fname, NULL))) {
    compiler_command[0] = linker.dli_fname;
  }
}

const char *library_at(uintptr_t address) {
  Dl_info found;
  return dladdr((void *)address, &found) ? found.dli_fname : "";
}
