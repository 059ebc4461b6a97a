// Lets a job say to the byte what each of its functions holds, and where.
#pragma once

#include "../../jobs/steps.h"
#include "../standins/board.h"
#include "../standins/cuda.h"

#define OK(call) CHECK((call) == SUCCESS)
#define FAILS(call) CHECK((call) != SUCCESS)

// The device that the cases are being run on, and a size that is no other case's.
static int device;
static size_t size = 1000003;

static inline void claim(const char *memory, int on, const char *function, size_t bytes) {
  dprintf(1, "holds %s %d %s %zu\n", memory, on, function, bytes);
}

#define GPU(bytes) claim("gpu", device, __func__, bytes)
#define OTHER_GPU(bytes) claim("gpu", !device, __func__, bytes)
#define PINNED(bytes) claim("pinned", device, __func__, bytes)

// A function with two device blocks and two host blocks to use.
#define CASE(name, ...)                                   \
  SITE static void name(void) {                           \
    __attribute__((unused)) Name a, b;                    \
    __attribute__((unused)) void *p, *q;                  \
    __attribute__((unused)) size_t pitch;                 \
    size += 1013;                                         \
    __VA_ARGS__;                                          \
  }

// Calls an entry point twice and frees one of the blocks. `x` is where the call puts its result.
#define KEEP_ONE(type, allocate, release) \
  { type x; OK(allocate); OK(allocate); OK(release); }
