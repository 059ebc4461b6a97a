/* Lets a test take a job through its steps, and lets the job say what it holds. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A function that keeps its own name and frame. */
#define SITE __attribute__((noipa))

/* Ends the job, which fails the test. */
#define CHECK(condition)                                      \
    do {                                                      \
        if (!(condition)) {                                   \
            dprintf(2, "line %d: %s\n", __LINE__, #condition); \
            _exit(70);                                        \
        }                                                     \
    } while (0)

/* Keeps the compiler from removing an allocation, or making it a tail call. */
static inline void *keep(void *block) {
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

/* Keeps the compiler from reasoning about a size. */
static inline size_t opaque(size_t size) { return (size_t)keep((void *)size); }

/* These two leave stdio's buffers alone, which would be allocations too. */
static inline void holds(const char *function, size_t bytes) {
    char line[128];
    CHECK(write(1, line, snprintf(line, sizeof line, "holds %s %zu\n", function, bytes)) > 0);
}

/* Prints a line and waits for one. Returns 0 once there is no more input. */
static inline int step(const char *name) {
    char line[128], byte = 0;
    CHECK(write(1, line, snprintf(line, sizeof line, "%s\n", name)) > 0);
    while (byte != '\n')
        if (read(0, &byte, 1) != 1) return 0;
    return 1;
}

#define HOLDS(bytes) holds(__func__, bytes)
#define TOO_MUCH opaque((size_t)1 << 60)
