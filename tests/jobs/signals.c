// Prints each signal that it gets, and ends with status 9 at the end of its input.
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

int main(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    struct pollfd sources[] = {{signalfd(-1, &all, 0), POLLIN}, {0, POLLIN}};
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    struct signalfd_siginfo signal;
    while (poll(sources, 2, -1) > 0 && sources[0].revents) {
        if (read(sources[0].fd, &signal, sizeof signal) > 0) printf("got %u\n", signal.ssi_signo);
    }
    return 9;
}
