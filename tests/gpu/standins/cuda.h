// The part of the CUDA driver and runtime interfaces that the stand-ins have.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, NO_CONTEXT = 201 };
enum { ON_DEVICE = 1, ON_HOST = 2 };

// A device address or a handle of physical memory.
typedef uint64_t Name;
typedef struct context *Context;
typedef struct stream *Stream;
typedef struct pool *Pool;

// How both CUmemAllocationProp and CUmemPoolProps begin.
typedef struct {
  int type, handle_types, location, ordinal;
} Properties;

typedef struct {
  size_t width, height, depth;
} Extent;

typedef struct {
  Name address;
  size_t pitch, width, height;
} Pitched;

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(Context *out, int device);
int cuDevicePrimaryCtxRelease(int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset(int device);
int cuDevicePrimaryCtxReset_v2(int device);
int cuCtxCreate_v2(Context *out, unsigned flags, int device);
int cuCtxCreate_v3(Context *out, void *affinities, int count, unsigned flags, int device);
int cuCtxCreate_v4(Context *out, void *parameters, unsigned flags, int device);
int cuCtxDestroy_v2(Context context);
int cuCtxGetCurrent(Context *out);
int cuCtxGetDevice(int *out);
int cuCtxSetCurrent(Context context);
int cuCtxPushCurrent_v2(Context context);
int cuCtxPopCurrent_v2(Context *out);

int cuMemAlloc_v2(Name *out, size_t size);
int cuMemAllocManaged(Name *out, size_t size, unsigned flags);
int cuMemAllocPitch_v2(Name *out, size_t *pitch, size_t width, size_t height, unsigned element);
int cuMemFree_v2(Name address);
int cuMemHostAlloc(void **out, size_t size, unsigned flags);
int cuMemAllocHost_v2(void **out, size_t size);
int cuMemFreeHost(void *address);
int cuMemHostRegister_v2(void *address, size_t size, unsigned flags);
int cuMemHostUnregister(void *address);

int cuStreamCreate(Stream *out, unsigned flags);
int cuStreamCreateWithPriority(Stream *out, unsigned flags, int priority);
int cuStreamBeginCapture_v2(Stream stream, int mode);
int cuStreamBeginCapture_v2_ptsz(Stream stream, int mode);
int cuStreamEndCapture(Stream stream, void **graph);
int cuStreamEndCapture_ptsz(Stream stream, void **graph);
int cuDeviceGetDefaultMemPool(Pool *out, int device);
int cuMemPoolCreate(Pool *out, const Properties *properties);
int cuMemPoolTrimTo(Pool pool, size_t keep);
int cuMemPoolDestroy(Pool pool);
int cuMemAllocAsync(Name *out, size_t size, Stream stream);
int cuMemAllocAsync_ptsz(Name *out, size_t size, Stream stream);
int cuMemAllocFromPoolAsync(Name *out, size_t size, Pool pool, Stream stream);
int cuMemAllocFromPoolAsync_ptsz(Name *out, size_t size, Pool pool, Stream stream);
int cuMemFreeAsync(Name address, Stream stream);
int cuMemFreeAsync_ptsz(Name address, Stream stream);

int cuMemCreate(Name *out, size_t size, const Properties *properties, uint64_t flags);
int cuMemRetainAllocationHandle(Name *out, void *address);
int cuMemRelease(Name handle);
int cuMemAddressReserve(Name *out, size_t size, size_t alignment, Name wanted, uint64_t flags);
int cuMemAddressFree(Name address, size_t size);
int cuMemMap(Name address, size_t size, size_t offset, Name handle, uint64_t flags);
int cuMemUnmap(Name address, size_t size);

int cudaSetDevice(int device);
int cudaDeviceReset(void);
int cudaMalloc(Name *out, size_t size);
int cudaMallocManaged(Name *out, size_t size, unsigned flags);
int cudaMallocPitch(Name *out, size_t *pitch, size_t width, size_t height);
int cudaMalloc3D(Pitched *out, Extent extent);
int cudaMallocAsync(Name *out, size_t size, Stream stream);
int cudaMallocAsync_ptsz(Name *out, size_t size, Stream stream);
int cudaMallocFromPoolAsync(Name *out, size_t size, Pool pool, Stream stream);
int cudaMallocFromPoolAsync_ptsz(Name *out, size_t size, Pool pool, Stream stream);
int cudaFree(Name address);
int cudaFreeAsync(Name address, Stream stream);
int cudaFreeAsync_ptsz(Name address, Stream stream);
int cudaHostAlloc(void **out, size_t size, unsigned flags);
int cudaMallocHost(void **out, size_t size);
int cudaFreeHost(void *address);
int cudaHostRegister(void *address, size_t size, unsigned flags);
int cudaHostUnregister(void *address);
int cudaDeviceGetDefaultMemPool(Pool *out, int device);
int cudaMemPoolTrimTo(Pool pool, size_t keep);

#ifdef __cplusplus
}
#endif
