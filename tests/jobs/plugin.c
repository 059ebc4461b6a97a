/* A library with an allocator of its own, and a function called NAME that uses it. */
#include "steps.h"

static char heap[1 << 16], *top = heap;

SITE void *malloc(size_t size) { return (top += size) - size; }
SITE void free(void *block) { keep(block); }

SITE void NAME(void) {
    keep(malloc(4321));
    free(keep(malloc(100)));
    HOLDS(4321);
}

void work(void) {
    NAME();
    keep(NULL);
}
