// Holds a block on the second device. It loads the driver and makes its context before it is
// ready, or with the argument `late`, after.

#include "cases.h"

#include <dlfcn.h>
#include <pthread.h>

static void *driver;
#define CALL(function, ...) OK(((__typeof__(function) *)dlsym(driver, #function))(__VA_ARGS__))

CASE(hold, CALL(cuMemAlloc_v2, &a, 5000003))

static void *idle(void *unused) {
  dprintf(1, "thread %d\n", gettid());
  pause();
  return unused;
}

int main(int count, char **arguments) {
  int is_late = count > 1;
  if (is_late) step("ready");
  CHECK(driver = dlopen("libcuda.so.1", RTLD_NOW));
  if (is_late) step("loaded");
  Context context;
  CALL(cuInit, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, 1);
  CALL(cuCtxSetCurrent, context);
  if (!is_late) step("ready");
  hold();
  pthread_t thread;
  pthread_create(&thread, 0, idle, 0);
  step("done");
}
