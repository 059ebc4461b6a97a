// A job with one leak beside a larger buffer that is replaced at every step.
//
// It obeys lines on its input (`step`, `spike`, `drop`) and echoes each when it is done. With an
// argument it steps by itself instead, and prints epochs.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB (1 << 20)
#define KEEP __attribute__((noinline))

void *volatile leaked, *volatile buffer, *volatile held;

KEEP void leak(void) { leaked = memset(malloc(MIB), 1, MIB); }

KEEP void replace(void) {
    free(buffer);
    buffer = memset(malloc(96 * MIB), 1, MIB);
}

KEEP void spike(void) { held = memset(malloc(64 * MIB), 1, 64 * MIB); }

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (int step = 0; argc > 1 && step < 2000; step++) {
        if (step % 2 == 0) printf("epoch %d\n", step / 2);
        leak();
        replace();
        usleep(150 * 1000);
    }
    for (char line[16]; fgets(line, sizeof line, stdin); fputs(line, stdout)) {
        if (!strcmp(line, "step\n")) leak(), replace();
        if (!strcmp(line, "spike\n")) spike();
        if (!strcmp(line, "drop\n")) free(held);
    }
}
