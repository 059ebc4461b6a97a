// Every call of the driver's that allocates, and every rule by which its memory is freed.

#include "cases.h"

#include <pthread.h>

#define CHUNK (2 * MIB * (device + 2))
#define HERE (&(Properties){1, 0, ON_DEVICE, device})
#define THERE (&(Properties){1, 0, ON_DEVICE, !device})
#define HOST (&(Properties){1, 0, ON_HOST, 0})

static Context primaries[DEVICES];
static Pool pool;

static void enter_primary(int on) {
  OK(cuDevicePrimaryCtxRetain(&primaries[on], on));
  OK(cuCtxSetCurrent(primaries[on]));
}

static Name reserve(void) {
  Name range;
  OK(cuMemAddressReserve(&range, 1024 * MIB, 0, 0, 0));
  return range;
}

// One block of each kind. Only the pool's and the physical one outlive their context.
#define FILL                                                                                 \
  OK(cuMemAlloc_v2(&a, size)); OK(cuMemAllocManaged(&a, size, 1));                           \
  OK(cuMemAllocPitch_v2(&a, &pitch, 700, 30, 4));                                            \
  OK(cuMemHostAlloc(&p, size, 0)); OK(cuMemHostRegister_v2(malloc(size), size, 0));          \
  OK(cuMemAllocAsync(&a, size, 0)); OK(cuMemCreate(&a, CHUNK, HERE, 0))
#define ENDED_BY(end) FILL; OK(end); GPU(size + CHUNK); PINNED(0)

static Context made;

CASE(last_release, enter_primary(device); ENDED_BY(cuDevicePrimaryCtxRelease(device)))
CASE(last_release_v2, enter_primary(device); ENDED_BY(cuDevicePrimaryCtxRelease_v2(device)))
CASE(reset, enter_primary(device); ENDED_BY(cuDevicePrimaryCtxReset(device)))
CASE(reset_v2, ENDED_BY(cuDevicePrimaryCtxReset_v2(device)))
CASE(earlier_release, enter_primary(device); OK(cuMemAlloc_v2(&a, size));
     OK(cuDevicePrimaryCtxRelease_v2(device)); GPU(size))
CASE(destroy_v2, OK(cuCtxCreate_v2(&made, 8, device)); ENDED_BY(cuCtxDestroy_v2(made)))
CASE(destroy_v3, OK(cuCtxCreate_v3(&made, 0, 7, 8, device)); ENDED_BY(cuCtxDestroy_v2(made)))
CASE(destroy_v4, OK(cuCtxCreate_v4(&made, 0, 8, device)); ENDED_BY(cuCtxDestroy_v2(made)))

CASE(plain, KEEP_ONE(Name, cuMemAlloc_v2(&x, size), cuMemFree_v2(x)); GPU(size))
CASE(managed, KEEP_ONE(Name, cuMemAllocManaged(&x, size, 1), cuMemFree_v2(x)); GPU(size))
CASE(pitched, KEEP_ONE(Name, cuMemAllocPitch_v2(&x, &pitch, 700, 33, 4), cuMemFree_v2(x));
     GPU(1024 * 33))
CASE(async, KEEP_ONE(Name, cuMemAllocAsync(&x, size, 0), cuMemFreeAsync(x, 0)); GPU(size))
CASE(async_ptsz, KEEP_ONE(Name, cuMemAllocAsync_ptsz(&x, size, 0), cuMemFreeAsync_ptsz(x, 0));
     GPU(size))
CASE(from_pool, KEEP_ONE(Name, cuMemAllocFromPoolAsync(&x, size, pool, 0), cuMemFree_v2(x));
     GPU(size))
CASE(from_pool_ptsz,
     KEEP_ONE(Name, cuMemAllocFromPoolAsync_ptsz(&x, size, pool, 0), cuMemFreeAsync(x, 0));
     GPU(size))
CASE(host_alloc, KEEP_ONE(void *, cuMemHostAlloc(&x, size, 0), cuMemFreeHost(x)); PINNED(size))
CASE(alloc_host, KEEP_ONE(void *, cuMemAllocHost_v2(&x, size), cuMemFreeHost(x)); PINNED(size))
CASE(registered,
     KEEP_ONE(void *, cuMemHostRegister_v2(x = malloc(size), size, 0), cuMemHostUnregister(x));
     PINNED(size))

CASE(failed_calls, OK(cuMemAlloc_v2(&a, size)); OK(cuMemHostAlloc(&p, size, 0));
     FAILS(cuMemAlloc_v2(&a, 0)); FAILS(cuMemCreate(&a, 1, HERE, 0));
     FAILS(cuMemHostAlloc(&p, TOO_MUCH, 0)); FAILS(cuMemFreeHost((void *)a));
     FAILS(cuMemFree_v2((Name)p)); OK(cuMemFree_v2(0)); GPU(size); PINNED(size))
CASE(double_free, OK(cuMemAlloc_v2(&a, size)); OK(cuMemAlloc_v2(&b, size));
     OK(cuMemFree_v2(b)); FAILS(cuMemFree_v2(b)); GPU(size))

// The handle is `a`, and it is mapped at `b`.
#define MAPPED OK(cuMemCreate(&a, CHUNK, HERE, 0)); OK(cuMemMap(b = reserve(), CHUNK, 0, a, 0))

CASE(never_mapped, KEEP_ONE(Name, cuMemCreate(&x, CHUNK, HERE, 0), cuMemRelease(x)); GPU(CHUNK))
CASE(created_elsewhere, OK(cuMemCreate(&a, CHUNK, THERE, 0)); OTHER_GPU(CHUNK))
CASE(created_on_host, OK(cuMemCreate(&a, CHUNK, HOST, 0)); PINNED(CHUNK); GPU(0))
CASE(only_released, MAPPED; OK(cuMemRelease(a)); GPU(CHUNK))
CASE(only_unmapped, MAPPED; OK(cuMemUnmap(b, CHUNK)); OK(cuMemAddressFree(b, 0)); GPU(CHUNK))
CASE(released_first, MAPPED; OK(cuMemRelease(a)); OK(cuMemUnmap(b, CHUNK)); GPU(0))
CASE(unmapped_first, MAPPED; OK(cuMemUnmap(b, CHUNK)); OK(cuMemRelease(a)); GPU(0))
CASE(failed_unmap, MAPPED; OK(cuMemRelease(a)); FAILS(cuMemUnmap(b, CHUNK / 2)); GPU(CHUNK))
CASE(one_mapping_left, MAPPED; OK(cuMemMap(b + CHUNK, CHUNK, 0, a, 0)); OK(cuMemRelease(a));
     OK(cuMemUnmap(b, CHUNK)); GPU(CHUNK))
CASE(unmapped_together, MAPPED; OK(cuMemMap(b + CHUNK, CHUNK, 0, a, 0)); OK(cuMemRelease(a));
     OK(cuMemUnmap(b, 2 * CHUNK)); GPU(0))
CASE(retained, MAPPED; OK(cuMemRetainAllocationHandle(&a, (char *)b + 5)); OK(cuMemRelease(a));
     OK(cuMemUnmap(b, CHUNK)); GPU(CHUNK))
CASE(retained_and_released, MAPPED; OK(cuMemRelease(a));
     OK(cuMemRetainAllocationHandle(&a, (void *)b)); OK(cuMemUnmap(b, CHUNK));
     OK(cuMemRelease(a)); GPU(0))

static Pool own_pool;
static Stream stream;

CASE(destroyed_pool, OK(cuMemPoolCreate(&own_pool, THERE));
     OK(cuMemAllocFromPoolAsync(&a, size, own_pool, 0));
     OK(cuMemAllocFromPoolAsync(&b, size, own_pool, 0)); OK(cuMemPoolDestroy(own_pool));
     OK(cuMemFreeAsync(b, 0)); OTHER_GPU(size))
CASE(host_pool, OK(cuMemPoolCreate(&own_pool, HOST));
     OK(cuMemAllocFromPoolAsync(&a, size, own_pool, 0)); PINNED(size); GPU(0))

// Runs a call with the other device's context pushed.
#define ABROAD(call)                                                             \
  OK(cuDevicePrimaryCtxRetain(&made, !device)); OK(cuCtxPushCurrent_v2(made));   \
  OK(call); OK(cuCtxPopCurrent_v2(&made))

CASE(foreign_stream, ABROAD(cuStreamCreate(&stream, 0)); OK(cuMemAllocAsync(&a, size, stream));
     OK(cuStreamCreateWithPriority(&stream, 0, 0)); OK(cuMemAllocAsync(&a, 77, stream));
     OK(cuDevicePrimaryCtxRelease_v2(!device)); OTHER_GPU(size); GPU(77))
CASE(captured, OK(cuStreamBeginCapture_v2(stream, 0)); OK(cuMemAllocAsync(&a, size, stream));
     OK(cuMemAllocFromPoolAsync(&b, size, pool, stream)); OK(cuMemFreeAsync(b, stream));
     OK(cuMemAllocAsync(&a, 55, 0)); OK(cuStreamEndCapture(stream, &p));
     OK(cuMemAllocAsync(&a, 11, stream)); GPU(66))
CASE(captured_ptsz, OK(cuStreamBeginCapture_v2_ptsz(0, 0)); OK(cuMemAllocAsync_ptsz(&a, size, 0));
     OK(cuStreamEndCapture_ptsz(0, &p)); OK(cuMemAllocAsync_ptsz(&a, 11, 0)); GPU(11))
CASE(pushed_context, ABROAD(cuMemAlloc_v2(&a, size)); OK(cuMemAlloc_v2(&a, 99)); OTHER_GPU(size);
     GPU(99))

// Each thread has its own context, and frees blocks at addresses that the others then get.
SITE static void *in_threads(void *argument) {
  int on = (intptr_t)argument % DEVICES;
  OK(cuCtxSetCurrent(primaries[on]));
  Name block;
  for (int round = 0; round < 100; round++) {
    OK(cuMemAlloc_v2(&block, size + on));
    if (round % 10) OK(cuMemFree_v2(block));
  }
  claim("gpu", on, __func__, 10 * (size + on));
  return 0;
}

int main(void) {
  OK(cuInit(0));
  for (device = 0; device < DEVICES; device++) {
    last_release(), last_release_v2(), reset(), reset_v2(), earlier_release();
    destroy_v2(), destroy_v3(), destroy_v4();
    OK(cuDeviceGetDefaultMemPool(&pool, device));
    plain(), managed(), pitched(), async(), async_ptsz(), from_pool(), from_pool_ptsz();
    host_alloc(), alloc_host(), registered(), failed_calls(), double_free();
    never_mapped(), created_elsewhere(), created_on_host(), only_released(), only_unmapped();
    released_first(), unmapped_first(), failed_unmap(), one_mapping_left(), unmapped_together();
    retained(), retained_and_released();
    destroyed_pool(), host_pool(), foreign_stream(), captured(), captured_ptsz();
  }
  for (device = 0; device < DEVICES; device++) {
    enter_primary(device), pushed_context();
    OK(cuDeviceGetDefaultMemPool(&pool, device));
    OK(cuMemPoolTrimTo(pool, 0));
  }
  pthread_t threads[4];
  for (intptr_t at = 0; at < 4; at++) pthread_create(&threads[at], 0, in_threads, (void *)at);
  for (int at = 0; at < 4; at++) pthread_join(threads[at], 0);
  step("done");
}
