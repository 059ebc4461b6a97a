/* Four threads call the allocator without a pause. Each step waits until all have made progress. */
#include "steps.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { THREADS = 4, ROUNDS = 2000 };
static atomic_long rounds[THREADS];

SITE void *churn(void *count) {
    for (;; ++*(atomic_long *)count) {
        char *block = keep(calloc(1, 200));
        CHECK(block && !block[199]);
        block = keep(realloc(memset(block, 7, 200), 2000));
        CHECK(block && block[199] == 7);
        free(block);
    }
}

int main(void) {
    pthread_t thread;
    step("ready");
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&thread, NULL, churn, &rounds[i]));
    do {
        for (int i = 0; i < THREADS; i++) rounds[i] = 0;
        for (int i = 0; i < THREADS; i++)
            while (rounds[i] < ROUNDS) usleep(1000);
    } while (step("done"));
}
