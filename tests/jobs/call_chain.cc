// Allocates at the end of a chain of calls, one of which is inlined.
#include "steps.h"

#include <ctime>

namespace store {
template <typename T> struct Pool {
    SITE static void grow(size_t count) { keep(malloc(count * sizeof(T))); }
};

static inline __attribute__((always_inline)) void reserve(size_t count) {
    Pool<int>::grow(count);
    keep(nullptr);
}
}  // namespace store

extern "C" SITE void middle(size_t count) { store::reserve(count); }

extern "C" SITE void outer(size_t count) {
    char frame[3000];
    keep(frame);
    middle(count);
    keep(frame);
}

// Leaks 2 MiB a second in small blocks, by the clock, among as many that it frees.
int main() {
    step("ready");
    auto seconds = [] {
        timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_sec + now.tv_nsec / 1e9;
    };
    double start = seconds();
    for (size_t leaked = 0;; usleep(2000))
        for (; leaked < (seconds() - start) * (2 << 20); leaked += 1024) {
            outer(256);
            free(keep(malloc(1024)));
        }
}
