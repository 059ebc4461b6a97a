/* Maps, splits, overlaps, moves and unmaps ranges, beside malloc's own mappings. */
#include "steps.h"

#include <pthread.h>
#include <sys/mman.h>

enum { PAGE = 4096, WRITABLE = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static inline __attribute__((always_inline)) char *map(void *at, size_t pages, int flags) {
    char *range = mmap(at, pages * PAGE, WRITABLE, flags, -1, 0);
    CHECK(range != MAP_FAILED);
    return range;
}

SITE void rounded_up(void) {
    CHECK(mmap(NULL, 3 * PAGE + 1, WRITABLE, PRIVATE, -1, 0) != MAP_FAILED);
    HOLDS(4 * PAGE);
}

SITE void shared(void) {
    map(NULL, 7, MAP_SHARED | MAP_ANONYMOUS);
    HOLDS(7 * PAGE);
}

SITE void partly_unmapped(void) {
    char *range = map(NULL, 100, PRIVATE);
    CHECK(!munmap(range, 3 * PAGE) && !munmap(range + 40 * PAGE, 10 * PAGE));
    CHECK(!munmap(range + 45 * PAGE, 10 * PAGE) && !munmap(range + 99 * PAGE, 1));
    HOLDS(81 * PAGE);
}

SITE char *underneath(void) { return map(NULL, 30, PRIVATE); }

SITE void on_top(char *range) {
    map(range + 10 * PAGE, 8, PRIVATE | MAP_FIXED);
    holds("underneath", 22 * PAGE);
    HOLDS(8 * PAGE);
}

SITE char *remapped_away(size_t pages) { return map(NULL, pages, PRIVATE); }

SITE void moved(char *range) {
    CHECK(mremap(range, 10 * PAGE, 5000 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
    HOLDS(5000 * PAGE);
}

SITE void shrunk(char *range) {
    CHECK(mremap(range, 20 * PAGE, 6 * PAGE, 0) == range);
    HOLDS(6 * PAGE);
}

SITE char *survives_failed_calls(void) { return map(NULL, 9, PRIVATE); }

SITE void failed_calls(char *range) {
    CHECK(mmap(NULL, TOO_MUCH, WRITABLE, PRIVATE, -1, 0) == MAP_FAILED);
    CHECK(mremap(range, 9 * PAGE, TOO_MUCH, MREMAP_MAYMOVE) == MAP_FAILED);
    CHECK(munmap(range + 1, PAGE) && munmap(range, 0) && munmap(range, TOO_MUCH));
    CHECK(munmap(range, ((size_t)1 << 47) - PAGE));
    holds("survives_failed_calls", 9 * PAGE);
    HOLDS(0);
}

SITE void from_malloc(void) {
    keep(malloc(50000001));
    for (int i = 0; i < 100; i++) keep(malloc(10000));
    HOLDS(50000001 + 100 * 10000);
}

SITE void *from_a_new_arena(void *nothing) {
    keep(malloc(12345));
    HOLDS(12345);
    return nothing;
}

SITE void by_sbrk(void) {
    CHECK(sbrk(50 * PAGE) != (void *)-1 && sbrk(-20 * PAGE) != (void *)-1);
    HOLDS(30 * PAGE);
}

/* As a thread's first function it has libc on both sides, like a function inside malloc. */
SITE void *by_brk(void *nothing) {
    CHECK(!brk((char *)sbrk(0) + 11 * PAGE));
    HOLDS(11 * PAGE);
    return nothing;
}

SITE void *unmapping_threads(void *nothing) {
    for (int i = 0; i < 300; i++) {
        char *range = mremap(map(NULL, 2, PRIVATE), 2 * PAGE, 5 * PAGE, MREMAP_MAYMOVE);
        CHECK(range != MAP_FAILED && (i % 100 == 0 || !munmap(range, 5 * PAGE)));
    }
    return nothing;
}

static void in_threads(void *(*work)(void *), int count) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++) CHECK(!pthread_create(&threads[i], NULL, work, NULL));
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

int main(void) {
    step("ready");
    rounded_up(), shared(), partly_unmapped(), on_top(underneath());
    moved(remapped_away(10)), shrunk(remapped_away(20));
    holds("remapped_away", 0);
    failed_calls(survives_failed_calls());
    from_malloc(), in_threads(from_a_new_arena, 1);
    in_threads(unmapping_threads, 4);
    holds("unmapping_threads", 4 * 3 * 5 * PAGE);
    by_sbrk(), in_threads(by_brk, 1);
    step("done");
}
