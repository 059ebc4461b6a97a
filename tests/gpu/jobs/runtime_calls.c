// Every call of the runtime's that allocates or frees. ALONE says that there is no driver to see.

#include "cases.h"

static Pool pool;

CASE(device_reset, OK(cudaMalloc(&a, size)); OK(cudaMallocManaged(&a, size, 1));
     OK(cudaMallocPitch(&a, &pitch, 700, 30)); OK(cudaMallocHost(&p, size));
     OK(cudaMallocAsync(&a, size, 0)); OK(cudaDeviceReset()); GPU(size); PINNED(0))
CASE(plain, KEEP_ONE(Name, cudaMalloc(&x, size), cudaFree(x)); GPU(size))
CASE(managed, KEEP_ONE(Name, cudaMallocManaged(&x, size, 1), cudaFree(x)); GPU(size))
CASE(pitched, KEEP_ONE(Name, cudaMallocPitch(&x, &pitch, 700, 33), cudaFree(x)); GPU(1024 * 33))
CASE(pitched_3d, KEEP_ONE(Pitched, cudaMalloc3D(&x, (Extent){700, 5, 3}), cudaFree(x.address));
     GPU(1024 * 5 * 3))
CASE(async, KEEP_ONE(Name, cudaMallocAsync(&x, size, 0), cudaFreeAsync(x, 0)); GPU(size))
CASE(async_ptsz, KEEP_ONE(Name, cudaMallocAsync_ptsz(&x, size, 0), cudaFreeAsync_ptsz(x, 0));
     GPU(size))
CASE(from_pool, KEEP_ONE(Name, cudaMallocFromPoolAsync(&x, size, pool, 0), cudaFree(x)); GPU(size))
CASE(from_pool_ptsz,
     KEEP_ONE(Name, cudaMallocFromPoolAsync_ptsz(&x, size, pool, 0), cudaFreeAsync(x, 0));
     GPU(size))
CASE(host_alloc, KEEP_ONE(void *, cudaHostAlloc(&x, size, 0), cudaFreeHost(x)); PINNED(size))
CASE(malloc_host, KEEP_ONE(void *, cudaMallocHost(&x, size), cudaFreeHost(x)); PINNED(size))
CASE(registered,
     KEEP_ONE(void *, cudaHostRegister(x = malloc(size), size, 0), cudaHostUnregister(x));
     PINNED(size))
CASE(nothing, OK(cudaMalloc(&a, 0)); OK(cudaFree(0)); FAILS(cudaSetDevice(9)); GPU(0))
CASE(double_free, OK(cudaMalloc(&a, size)); OK(cudaMalloc(&b, size)); OK(cudaFree(b));
     FAILS(cudaFree(b)); GPU(size))

// The first request is refused, and granted once room has been made.
CASE(retried, OK(cudaMalloc(&a, CAPACITY / 2)); b = a;
     CHECK(cudaMalloc(&b, CAPACITY / 2) == OUT_OF_MEMORY); OK(cudaFree(a));
     OK(cudaMalloc(&b, CAPACITY / 2)); OK(cudaFree(b)); GPU(0))

// What it goes on to ask for is too small to be a retry.
SITE static void refused(void) {
  Name block;
  CHECK(cudaMalloc(&block, CAPACITY + 5) == OUT_OF_MEMORY);
  OK(cudaMalloc(&block, 64));
  OK(cudaFree(block));
}

int main(void) {
  for (device = 0; device < DEVICES; device++) {
    OK(cudaSetDevice(device));
    OK(cudaDeviceGetDefaultMemPool(&pool, device));
    device_reset(), nothing(), plain(), managed(), pitched();
    async(), async_ptsz(), from_pool(), from_pool_ptsz();
    host_alloc(), malloc_host(), registered(), double_free(), retried();
#ifndef ALONE
    pitched_3d();
#endif
    OK(cudaMemPoolTrimTo(pool, 0));
  }
  refused();
  step("done");
}
