/* Passes for a release of ONNX Runtime whose table has FUNCTIONS entries, and ends where unreadable memory begins. */
#include <stdint.h>
#include <sys/mman.h>

static intptr_t sum(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f, intptr_t g, intptr_t h,
                    intptr_t i, intptr_t j, intptr_t k, intptr_t l, intptr_t m) {
  return a + b + c + d + e + f + g + h + i + j + k + l + m;
}

static void** get_api(uint32_t version) {
  enum { ROOM = 1 << 16 };
  static void** table;
  if (!table) {
    char* pages = mmap(0, 2 * ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    table = (void**)(pages + ROOM) - FUNCTIONS;
    table[FUNCTIONS - 1] = sum;
    mprotect(pages, ROOM, PROT_READ);
    mprotect(pages + ROOM, ROOM, PROT_NONE);
  }
  return version <= VERSION ? table : 0;
}

#define QUOTED(number) #number
#define RELEASE(number) "1." QUOTED(number) ".0"
static const char* release(void) { return RELEASE(VERSION); }

void* OrtGetApiBase(void) {
  static void* base[] = {get_api, release};
  return base;
}
