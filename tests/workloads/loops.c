/* The worst cases for a tracer: threads that do nothing but replace small blocks, or one that does
 * nothing but make the cheapest of system calls.
 *
 * It speaks as `throughput.py --on-request` does: prints "ready", and then for each line of input
 * the calls made in a second since the line before.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 4, BATCH = 1024, LARGEST = 512 };

static atomic_long calls;

static void *replace_blocks(void *unused) {
    void *volatile slots[BATCH] = {0};
    for (unsigned seed = 1;; calls += BATCH) {
        for (int slot = 0; slot < BATCH; slot++) {
            free(slots[slot]);
            slots[slot] = malloc(1 + rand_r(&seed) % LARGEST);
        }
    }
    return unused;
}

static void *call_the_kernel(void *unused) {
    for (;; calls += BATCH) {
        for (int call = 0; call < BATCH; call++)
            getppid();
    }
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    int is_malloc = argc == 2 && strcmp(argv[1], "malloc") == 0;
    if (!is_malloc && (argc != 2 || strcmp(argv[1], "syscalls") != 0)) {
        fputs("usage: loops malloc|syscalls\n", stderr);
        return 2;
    }
    setlinebuf(stdout);
    for (int index = 0; index < (is_malloc ? THREADS : 1); index++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, is_malloc ? replace_blocks : call_the_kernel, NULL))
            return 1;
    }
    puts("ready");
    for (double start = now(); getchar() != EOF; start = now())
        printf("%.3f\n", atomic_exchange(&calls, 0) / (now() - start));
    _exit(0);
}
