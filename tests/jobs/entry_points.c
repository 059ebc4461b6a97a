/* Calls each allocator entry point in each way that it can nest, fail or race. */
#include "steps.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* A function that keeps three blocks from a call, and frees three more. */
#define KEEPS(name, size, call)      \
    SITE void name(void) {           \
        for (int i = 0; i < 6; i++) { \
            void *block = keep(call); \
            CHECK(block);            \
            if (i % 2) free(block);  \
        }                            \
        HOLDS(3 * (size));           \
    }

static void *aligned(size_t alignment, size_t size) {
    void *block;
    return posix_memalign(&block, alignment, size) ? NULL : block;
}

KEEPS(by_malloc, 1001, malloc(1001))
KEEPS(by_large_malloc, 40000001, malloc(40000001))
KEEPS(by_calloc, 7 * 143, calloc(7, 143))
KEEPS(by_realloc_of_null, 1003, realloc(keep(NULL), 1003))
KEEPS(by_reallocarray_of_null, 5 * 201, reallocarray(keep(NULL), 5, 201))
/* In glibc a small alignment goes through malloc, and a large one does not. */
KEEPS(by_posix_memalign_16, 1007, aligned(16, 1007))
KEEPS(by_posix_memalign_64, 1009, aligned(64, 1009))
KEEPS(by_aligned_alloc_16, 1040, aligned_alloc(16, 1040))
KEEPS(by_aligned_alloc_64, 1088, aligned_alloc(64, 1088))
KEEPS(by_memalign_16, 1011, memalign(16, 1011))
KEEPS(by_memalign_64, 1013, memalign(64, 1013))
KEEPS(by_valloc, 1015, valloc(1015))
#ifdef __GLIBC__
KEEPS(by_strdup, 6, strdup(keep("hello")))
#else
/* musl has no unwind tables, so a stack ends at its first frame there. */
static void by_strdup(void) {}
#endif

SITE void *resized_away(size_t size) { return keep(malloc(size)); }
KEEPS(by_growing, 5000, realloc(resized_away(100), 5000))
KEEPS(by_shrinking, 90, realloc(resized_away(100), 90))
KEEPS(by_growing_large, 90000000, realloc(resized_away(40000000), 90000000))
KEEPS(by_reallocarray, 9 * 301, reallocarray(resized_away(100), 9, 301))

SITE void by_resizing_to_nothing(void) {
    keep(realloc(resized_away(100), opaque(0)));
    HOLDS(0);
}

SITE void by_failed_calls(void) {
    void *untouched = &untouched;
    CHECK(!keep(malloc(TOO_MUCH)));
    CHECK(!keep(calloc(TOO_MUCH, TOO_MUCH)));
    CHECK(!keep(aligned_alloc(64, TOO_MUCH)));
    CHECK(posix_memalign(&untouched, opaque(3), 100) == EINVAL);
    CHECK(posix_memalign(&untouched, 64, TOO_MUCH) == ENOMEM);
    HOLDS(0);
}

SITE void *survives_failed_resizes(void) { return keep(malloc(777)); }

SITE void by_failed_resizes(void *block) {
    CHECK(!keep(realloc(keep(block), TOO_MUCH)));
    /* This product wraps around to zero, which must not be read as a free. */
    CHECK(!keep(reallocarray(keep(block), TOO_MUCH, 16)));
    holds("survives_failed_resizes", 777);
    HOLDS(0);
}

enum { THREADS = 8, ROUNDS = 1500, SLOTS = 64 };
static _Atomic(size_t *) slots[SLOTS];

/* Each block starts with its size. Most are freed or resized by another thread than made them. */
SITE void *by_racing_threads(void *seed) {
    unsigned state = (size_t)seed;
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = 1100 + rand_r(&state) % 4 * 500;
        size_t *block = atomic_exchange(&slots[rand_r(&state) % SLOTS], NULL);
        if (round % 2) {
            block = realloc(block, size);
        } else {
            free(block);
            block = malloc(size);
        }
        *block = size;
        free(atomic_exchange(&slots[rand_r(&state) % SLOTS], block));
    }
    return NULL;
}

static void race(void) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, by_racing_threads, (void *)i));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    size_t bytes = 0;
    for (int i = 0; i < SLOTS; i++) bytes += slots[i] ? *slots[i] : 0;
    holds("by_racing_threads", bytes);
}

SITE void *made_first(void) { return keep(malloc(999)); }

int main(void) {
#ifdef M_ARENA_MAX
    /* One arena hands an address to the next thread at once. */
    mallopt(M_ARENA_MAX, 1);
#endif
    void *early = made_first();
    step("ready");
    free(early);
    by_malloc(), by_large_malloc(), by_calloc(), by_strdup();
    by_realloc_of_null(), by_reallocarray_of_null();
    by_posix_memalign_16(), by_posix_memalign_64(), by_aligned_alloc_16(), by_aligned_alloc_64();
    by_memalign_16(), by_memalign_64(), by_valloc();
    by_growing(), by_shrinking(), by_growing_large(), by_reallocarray(), by_resizing_to_nothing();
    holds("resized_away", 0);
    by_failed_calls(), by_failed_resizes(survives_failed_resizes());
    race();
    step("done");
}
