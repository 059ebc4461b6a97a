/* Does what its argument names, and then allocates. */
#include "steps.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static char **arguments;
static pthread_t main_thread;

static int is(const char *mode) { return !strcmp(arguments[1], mode); }

SITE void allocate(void) {
    for (int i = 0; i < 10; i++) keep(malloc(1234));
    HOLDS(12340);
}

static void *finish(void *nothing) {
    step("changed");
    allocate();
    while (step("done")) allocate();
    _exit(0);
    return nothing;
}

static void *outlive_main(void *nothing) {
    pthread_join(main_thread, NULL);
    if (is("main-exits-early")) step("ready");
    return finish(nothing);
}

static void *replace_program(void *nothing) {
    execl("/proc/self/exe", arguments[0], "replaced", NULL);
    return nothing;
}

/* Kills the process for the system calls that probes can make on its behalf. */
static void forbid_probe_calls(void) {
    enum { URETPROBE = 335, UPROBE = 336 };
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, URETPROBE, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UPROBE, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static void fork_and_wait(void) {
    int status, child = fork();
    if (!child) {
        dprintf(1, "child %d\n", getpid());
        return;
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    _exit(0);
}

int main(int count, char **given) {
    pthread_t thread;
    CHECK(count == 2);
    arguments = given, main_thread = pthread_self();
    if (is("seccomp")) forbid_probe_calls();
    if (!is("replaced") && !is("main-exits-early")) step("ready");
    if (is("fork")) fork_and_wait();
    if (is("main-execs")) replace_program(NULL);
    if (is("thread-execs")) {
        pthread_create(&thread, NULL, replace_program, NULL);
        pause();
    }
    if (is("main-exits-early") || is("main-exits-late")) {
        pthread_create(&thread, NULL, outlive_main, NULL);
        pthread_exit(NULL);
    }
    finish(NULL);
}
