/* Loads its first library at once and its second on request, and calls both. */
#include "steps.h"

#include <dlfcn.h>

typedef void (*Work)(void);

static Work load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    return (Work)dlsym(library, "work");
}

int main(int count, char **paths) {
    CHECK(count == 3);
    Work early = load(paths[1]);
    step("ready");
    Work late = load(paths[2]);
    step("changed");
    early(), late();
    step("done");
}
