/* After a line of input, keeps 5 MiB an epoch until it is killed, or has kept 1 GiB. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 512 << 10, STEPS = 10, EPOCHS = 205 };

void *volatile last;

__attribute__((noinline)) void keep_batch(void) {
    last = memset(malloc(BATCH), 1, BATCH);
}

int main(void) {
    setlinebuf(stdout);
    puts("ready");
    getchar();
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        printf("epoch %d\n", epoch);
        for (int step = 0; step < STEPS; step++) {
            keep_batch();
            usleep(30000);
        }
    }
}
