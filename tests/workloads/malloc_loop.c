/* Threads that do nothing but replace small blocks: the worst case for a heap tracer.
 *
 * It speaks as `throughput.py --wait` does: prints "ready", warms up until a line of input comes,
 * runs for the seconds given, and prints the blocks replaced in each of them.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 4, SLOTS = 1024, LARGEST = 512 };

static atomic_long replaced;

static void *churn(void *unused) {
    void *volatile slots[SLOTS] = {0};
    for (unsigned seed = 1;; replaced += SLOTS) {
        for (int slot = 0; slot < SLOTS; slot++) {
            free(slots[slot]);
            slots[slot] = malloc(1 + rand_r(&seed) % LARGEST);
        }
    }
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: malloc_loop SECONDS\n", stderr);
        return 2;
    }
    setlinebuf(stdout);
    for (int index = 0; index < THREADS; index++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, churn, NULL))
            return 1;
    }
    puts("ready");
    getchar();
    long before = replaced;
    double start = now();
    sleep(atoi(argv[1]));
    printf("%.3f\n", (replaced - before) / (now() - start));
    getchar();
    _exit(0);
}
