// The native side of frames.py.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>

static void *volatile kept;

int allocate(int size) {
    kept = malloc(size);
    return kept != NULL;
}

int call_back(void (*python)(void)) {
    python();
    return 0;
}

static void *decode(void *size) {
    pthread_setname_np(pthread_self(), "decoder");
    kept = malloc(*(int *)size);
    return NULL;
}

int allocate_in_a_thread(int size) {
    pthread_t thread;
    return pthread_create(&thread, NULL, decode, &size) || pthread_join(thread, NULL);
}
