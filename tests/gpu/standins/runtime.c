// A stand-in for libcudart. Linked to the stand-in driver, it passes every call through it as the
// real one does. With the driver built in and hidden, it stands alone.

#include "board.h"
#include "cuda.h"

static Context primaries[DEVICES];

static int use(int device) {
  if (device < 0 || device >= DEVICES) return INVALID_DEVICE;
  if (!primaries[device]) cuInit(0), cuDevicePrimaryCtxRetain(&primaries[device], device);
  return cuCtxSetCurrent(primaries[device]);
}

// A thread with no context gets the first device's.
static int ready(void) {
  Context context;
  cuCtxGetCurrent(&context);
  return context ? SUCCESS : use(0);
}

int cudaSetDevice(int device) { return use(device); }

int cudaDeviceReset(void) {
  int device;
  return ready() ?: cuCtxGetDevice(&device) ?: cuDevicePrimaryCtxReset(device);
}

int cudaMalloc(Name *out, size_t size) {
  return ready() ?: size ? cuMemAlloc_v2(out, size) : (*out = 0, SUCCESS);
}

int cudaMallocManaged(Name *out, size_t size, unsigned flags) {
  return ready() ?: cuMemAllocManaged(out, size, flags);
}

int cudaMallocPitch(Name *out, size_t *pitch, size_t width, size_t height) {
  return ready() ?: cuMemAllocPitch_v2(out, pitch, width, height, 4);
}

int cudaMalloc3D(Pitched *out, Extent extent) {
  size_t rows = extent.height * extent.depth;
  out->width = extent.width, out->height = extent.height;
  return ready() ?: cuMemAllocPitch_v2(&out->address, &out->pitch, extent.width, rows, 4);
}

int cudaMallocAsync(Name *out, size_t size, Stream stream) {
  return ready() ?: cuMemAllocAsync(out, size, stream);
}

int cudaMallocAsync_ptsz(Name *out, size_t size, Stream stream) {
  return ready() ?: cuMemAllocAsync_ptsz(out, size, stream);
}

int cudaMallocFromPoolAsync(Name *out, size_t size, Pool pool, Stream stream) {
  return ready() ?: cuMemAllocFromPoolAsync(out, size, pool, stream);
}

int cudaMallocFromPoolAsync_ptsz(Name *out, size_t size, Pool pool, Stream stream) {
  return ready() ?: cuMemAllocFromPoolAsync_ptsz(out, size, pool, stream);
}

int cudaHostAlloc(void **out, size_t size, unsigned flags) {
  return ready() ?: cuMemHostAlloc(out, size, flags);
}

int cudaHostRegister(void *address, size_t size, unsigned flags) {
  return ready() ?: cuMemHostRegister_v2(address, size, flags);
}

int cudaMallocHost(void **out, size_t size) { return ready() ?: cuMemHostAlloc(out, size, 0); }
int cudaFree(Name address) { return ready() ?: cuMemFree_v2(address); }
int cudaFreeAsync(Name address, Stream stream) { return cuMemFreeAsync(address, stream); }
int cudaFreeAsync_ptsz(Name address, Stream stream) { return cuMemFreeAsync_ptsz(address, stream); }
int cudaFreeHost(void *address) { return cuMemFreeHost(address); }
int cudaHostUnregister(void *address) { return cuMemHostUnregister(address); }
int cudaDeviceGetDefaultMemPool(Pool *out, int at) { return cuDeviceGetDefaultMemPool(out, at); }
int cudaMemPoolTrimTo(Pool pool, size_t keep) { return cuMemPoolTrimTo(pool, keep); }
