// Uses each form of new and delete, and leaves operator new in every way but by returning.
#include "steps.h"

#include <csetjmp>
#include <execinfo.h>
#include <new>
#include <pthread.h>
#include <ucontext.h>

constexpr std::align_val_t WIDE{256};

#define KEEPS(name, allocate, release) \
    SITE void name() {                 \
        for (int i = 0; i < 6; i++) {  \
            void *p = keep(allocate);  \
            if (i % 2) release;        \
        }                              \
        HOLDS(3 * SIZE);               \
    }

constexpr size_t SIZE = 1280;
KEEPS(by_new, operator new(SIZE), operator delete(p))
KEEPS(by_array, operator new[](SIZE), operator delete[](p))
KEEPS(by_sized, operator new(SIZE), operator delete(p, SIZE))
KEEPS(by_sized_array, operator new[](SIZE), operator delete[](p, SIZE))
KEEPS(by_nothrow, operator new(SIZE, std::nothrow), operator delete(p, std::nothrow))
KEEPS(by_nothrow_array, operator new[](SIZE, std::nothrow), operator delete[](p, std::nothrow))
KEEPS(by_aligned, operator new(SIZE, WIDE), operator delete(p, WIDE))
KEEPS(by_aligned_array, operator new[](SIZE, WIDE), operator delete[](p, SIZE, WIDE))
KEEPS(by_aligned_nothrow, operator new(SIZE, WIDE, std::nothrow), operator delete(p, SIZE, WIDE))

SITE void fail() { keep(operator new(TOO_MUCH)); }

// Its frame leaves whatever an abandoned call wrote on the stack as it was.
SITE void allocate_deeper(size_t size) {
    char untouched[2000];
    keep(untouched);
    keep(operator new(size));
    keep(malloc(size));
}

SITE void after_bad_alloc() {
    int caught = 0;
    for (int i = 0; i < 100; i++) {
        try {
            i % 2 ? fail() : (void)keep(operator new[](TOO_MUCH, WIDE));
        } catch (const std::bad_alloc &) {
            caught++;
        }
        keep(operator new(1000));
        allocate_deeper(500);
    }
    CHECK(caught == 100);
    HOLDS(100 * 2000);
}

static std::jmp_buf escape;

SITE void after_longjmp() {
    std::set_new_handler([] { std::longjmp(escape, 1); });
    for (volatile int i = 0; i < 100; i++) {
        if (!setjmp(escape)) fail();
        allocate_deeper(300);
    }
    HOLDS(100 * 600);
}

static ucontext_t scheduler, coroutines[2];
static int running;

SITE void in_coroutines() {
    for (;;) {
        try {
            fail();
        } catch (const std::bad_alloc &) {
        }
        keep(operator new(700));
    }
}

// Two coroutines yield inside operator new, and so leave it out of order.
static void switch_stacks() {
    static char stacks[2][1 << 18];
    std::set_new_handler([] {
        swapcontext(&coroutines[running], &scheduler);
        throw std::bad_alloc();
    });
    for (int i = 0; i < 2; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
        makecontext(&coroutines[i], in_coroutines, 0);
    }
    for (int turn = 0; turn < 22; turn++) swapcontext(&scheduler, &coroutines[running = turn % 2]);
    holds("in_coroutines", 20 * 700);
}

static bool destroyed;

static void exit_a_thread() {
    std::set_new_handler([] { pthread_exit(nullptr); });
    auto work = [](void *) -> void * {
        struct Guard {
            ~Guard() { destroyed = true; }
        } guard;
        fail();
        return nullptr;
    };
    pthread_t thread;
    CHECK(!pthread_create(&thread, nullptr, work, nullptr) && !pthread_join(thread, nullptr));
    CHECK(destroyed);
}

SITE int frames_seen_from_inside() {
    std::set_new_handler([] {
        void *frames[64];
        throw backtrace(frames, 64);
    });
    try {
        fail();
    } catch (int frames) {
        return frames;
    }
    return 0;
}

SITE void after_null() {
    for (int i = 0; i < 100; i++) {
        CHECK(!keep(operator new(TOO_MUCH, std::nothrow)));
        allocate_deeper(200);
    }
    HOLDS(100 * 400);
}

// An argument says that this allocator's operator new aborts when it fails, traced or not.
int main(int count, char **) {
    bool can_throw = count == 1;
    int frames = can_throw ? frames_seen_from_inside() : 0;
    std::set_new_handler(nullptr);
    step("ready");
    by_new(), by_array(), by_sized(), by_sized_array(), by_nothrow(), by_nothrow_array();
    by_aligned(), by_aligned_array(), by_aligned_nothrow();
    after_null();
    if (can_throw) {
        after_bad_alloc(), after_longjmp(), exit_a_thread();
        CHECK(frames_seen_from_inside() == frames);
        switch_stacks();
    }
    step("done");
}
