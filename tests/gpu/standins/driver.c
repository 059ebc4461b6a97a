// A stand-in for libcuda.so.1. It keeps books and has no memory behind its device addresses.

#include <pthread.h>
#include <stdbool.h>

#include "board.h"
#include "cuda.h"

#define ENTRIES 4096
#define HOST (-1)
#define PITCH 512

struct context { int device, retained; bool alive; };
struct stream { Context context; bool capturing; };
struct pool { int device; size_t spare; bool destroyed; };

enum kind { UNUSED, PLAIN, POOLED, GRAPH, PINNED, REGISTERED, PHYSICAL, MAPPING, RESERVED };

static struct entry {
  enum kind kind;
  Name name;
  size_t size;
  int device, references;
  Context context;
  Pool pool;
  struct entry *physical;
} entries[ENTRIES];

static struct board *board;
static struct context primaries[DEVICES] = {{.device = 0}, {.device = 1}};
static struct pool default_pools[DEVICES] = {{.device = 0}, {.device = 1}};
static __thread Context stack[16];
static __thread int depth;
static __thread struct stream default_stream;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void unlock(int *unused) { (void)unused, pthread_mutex_unlock(&mutex); }
#define LOCKED __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&mutex)
#define EACH(entry) for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)

static Context current(void) { return depth ? stack[depth - 1] : 0; }
static bool is_device(int device) { return device >= 0 && device < DEVICES; }

static bool charge(int device, size_t size) {
  if (device == HOST) return size <= CAPACITY;
  if (size > CAPACITY - STRANGER_BYTES - board->used[device]) return false;
  board->used[device] += size;
  return true;
}

static void refund(int device, size_t size) {
  if (device != HOST) board->used[device] -= size;
}

// The lowest free entry gives the name, so names are reused as soon as they can be.
static Name add(struct entry new) {
  EACH(entry) {
    if (entry->kind != UNUSED) continue;
    *entry = new;
    if (!new.name) entry->name = (UINT64_C(1) << 44) + (entry - entries) * CAPACITY;
    return entry->name;
  }
  abort();
}

static struct entry *find(enum kind kind, Name name) {
  EACH(entry) if (entry->kind == kind && entry->name == name) return entry;
  return 0;
}

static void trim(Pool pool, size_t keep) {
  if (pool->spare <= keep) return;
  refund(pool->device, pool->spare - keep);
  pool->spare = keep;
}

static int drop(struct entry *entry) {
  if (!entry) return INVALID_VALUE;
  if (entry->kind == PHYSICAL && --entry->references) return SUCCESS;
  if (entry->kind == PLAIN || entry->kind == PHYSICAL) refund(entry->device, entry->size);
  if (entry->kind == PINNED) munmap((void *)entry->name, entry->size);
  if (entry->kind == MAPPING) drop(entry->physical);
  if (entry->kind == POOLED) entry->pool->spare += entry->size;
  if (entry->kind == POOLED && entry->pool->destroyed) trim(entry->pool, 0);
  entry->kind = UNUSED;
  return SUCCESS;
}

static int drop_named(enum kind kind, Name name) {
  LOCKED;
  return drop(find(kind, name));
}

int cuInit(unsigned flags) {
  LOCKED;
  if (!board) *(board = open_board()) = (struct board){.pid = getpid()};
  return flags ? INVALID_VALUE : SUCCESS;
}

// Contexts

static int revive(Context context) {
  if (!context) return NO_CONTEXT;
  if (!context->alive && !charge(context->device, CONTEXT_BYTES)) return OUT_OF_MEMORY;
  context->alive = true;
  return SUCCESS;
}

static void destroy(Context context) {
  EACH(entry) if (entry->kind != UNUSED && entry->context == context) drop(entry);
  if (context->alive) refund(context->device, CONTEXT_BYTES);
  context->alive = false;
}

int cuDevicePrimaryCtxRetain(Context *out, int device) {
  LOCKED;
  if (!is_device(device)) return INVALID_DEVICE;
  primaries[device].retained++;
  return revive(*out = &primaries[device]);
}

static int release_primary(int device) {
  LOCKED;
  if (!is_device(device)) return INVALID_DEVICE;
  if (!primaries[device].retained) return NO_CONTEXT;
  if (!--primaries[device].retained) destroy(&primaries[device]);
  return SUCCESS;
}

static int reset_primary(int device) {
  LOCKED;
  if (!is_device(device)) return INVALID_DEVICE;
  destroy(&primaries[device]);
  return SUCCESS;
}

static int create_context(Context *out, int device) {
  LOCKED;
  if (!is_device(device)) return INVALID_DEVICE;
  *out = stack[depth++] = calloc(1, sizeof **out);
  (*out)->device = device;
  return revive(*out);
}

int cuDevicePrimaryCtxRelease(int device) { return release_primary(device); }
int cuDevicePrimaryCtxRelease_v2(int device) { return release_primary(device); }
int cuDevicePrimaryCtxReset(int device) { return reset_primary(device); }
int cuDevicePrimaryCtxReset_v2(int device) { return reset_primary(device); }
int cuCtxCreate_v2(Context *out, unsigned flags, int device) { return create_context(out, device); }
int cuCtxCreate_v3(Context *out, void *affinities, int count, unsigned flags, int device) {
  return create_context(out, device);
}
int cuCtxCreate_v4(Context *out, void *parameters, unsigned flags, int device) {
  return create_context(out, device);
}

int cuCtxDestroy_v2(Context context) {
  LOCKED;
  if (!context) return INVALID_VALUE;
  if (current() == context) depth--;
  destroy(context);
  free(context);
  return SUCCESS;
}

int cuCtxGetCurrent(Context *out) { return *out = current(), SUCCESS; }
int cuCtxGetDevice(int *out) { return depth ? (*out = current()->device, SUCCESS) : NO_CONTEXT; }
int cuCtxPushCurrent_v2(Context context) { return stack[depth++] = context, SUCCESS; }

int cuCtxPopCurrent_v2(Context *out) {
  return depth ? (*out = stack[--depth], SUCCESS) : NO_CONTEXT;
}

int cuCtxSetCurrent(Context context) {
  if (depth) depth--;
  if (context) stack[depth++] = context;
  return SUCCESS;
}

// Memory that belongs to a context

static int allocate(Name *out, size_t size) {
  LOCKED;
  int status = size ? revive(current()) : INVALID_VALUE;
  if (status) return status;
  int device = current()->device;
  if (!charge(device, size)) return OUT_OF_MEMORY;
  *out = add((struct entry){PLAIN, .size = size, .device = device, .context = current()});
  return SUCCESS;
}

static int pin(void **out, size_t size) {
  LOCKED;
  if (!current()) return NO_CONTEXT;
  if (!charge(HOST, size)) return OUT_OF_MEMORY;
  *out = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  add((struct entry){PINNED, (Name)*out, size, .context = current()});
  return SUCCESS;
}

static int free_device_memory(Name address) {
  LOCKED;
  return drop(find(PLAIN, address) ?: find(POOLED, address) ?: find(GRAPH, address));
}

int cuMemAlloc_v2(Name *out, size_t size) { return allocate(out, size); }
int cuMemAllocManaged(Name *out, size_t size, unsigned flags) { return allocate(out, size); }
int cuMemFree_v2(Name address) { return address ? free_device_memory(address) : SUCCESS; }
int cuMemHostAlloc(void **out, size_t size, unsigned flags) { return pin(out, size); }
int cuMemAllocHost_v2(void **out, size_t size) { return pin(out, size); }
int cuMemFreeHost(void *address) { return drop_named(PINNED, (Name)address); }
int cuMemHostUnregister(void *address) { return drop_named(REGISTERED, (Name)address); }

int cuMemAllocPitch_v2(Name *out, size_t *pitch, size_t width, size_t height, unsigned element) {
  size_t rounded = (width + PITCH - 1) / PITCH * PITCH;
  return allocate(out, rounded * height) ?: (*pitch = rounded, SUCCESS);
}

int cuMemHostRegister_v2(void *address, size_t size, unsigned flags) {
  LOCKED;
  enum { ALREADY_REGISTERED = 712 };
  if (!current()) return NO_CONTEXT;
  if (find(REGISTERED, (Name)address)) return ALREADY_REGISTERED;
  add((struct entry){REGISTERED, (Name)address, size, .context = current()});
  return SUCCESS;
}

// Streams and pools

static Stream resolve(Stream stream) {
  if ((uintptr_t)stream > 2) return stream;
  default_stream.context = current();
  return &default_stream;
}

static int create_stream(Stream *out) {
  if (!current()) return NO_CONTEXT;
  *out = calloc(1, sizeof **out);
  (*out)->context = current();
  return SUCCESS;
}

static int capture(Stream stream, bool on) { return resolve(stream)->capturing = on, SUCCESS; }

static int allocate_async(Name *out, size_t size, Pool pool, Stream stream) {
  LOCKED;
  stream = resolve(stream);
  if (!stream->context) return NO_CONTEXT;
  if (stream->capturing) return *out = add((struct entry){GRAPH}), SUCCESS;
  pool = pool ?: &default_pools[stream->context->device];
  size_t reused = size < pool->spare ? size : pool->spare;
  if (!charge(pool->device, size - reused)) return OUT_OF_MEMORY;
  pool->spare -= reused;
  *out = add((struct entry){POOLED, .size = size, .pool = pool});
  return SUCCESS;
}

static int located(const Properties *where) {
  return where->location == ON_DEVICE ? where->ordinal : HOST;
}

int cuStreamCreate(Stream *out, unsigned flags) { return create_stream(out); }
int cuStreamCreateWithPriority(Stream *out, unsigned flags, int rank) { return create_stream(out); }
int cuStreamBeginCapture_v2(Stream stream, int mode) { return capture(stream, true); }
int cuStreamBeginCapture_v2_ptsz(Stream stream, int mode) { return capture(stream, true); }
int cuStreamEndCapture(Stream stream, void **graph) { return capture(stream, false); }
int cuStreamEndCapture_ptsz(Stream stream, void **graph) { return capture(stream, false); }
int cuMemFreeAsync(Name address, Stream stream) { return free_device_memory(address); }
int cuMemFreeAsync_ptsz(Name address, Stream stream) { return free_device_memory(address); }

int cuMemAllocAsync(Name *out, size_t size, Stream stream) {
  return allocate_async(out, size, 0, stream);
}
int cuMemAllocAsync_ptsz(Name *out, size_t size, Stream stream) {
  return allocate_async(out, size, 0, stream);
}
int cuMemAllocFromPoolAsync(Name *out, size_t size, Pool pool, Stream stream) {
  return allocate_async(out, size, pool, stream);
}
int cuMemAllocFromPoolAsync_ptsz(Name *out, size_t size, Pool pool, Stream stream) {
  return allocate_async(out, size, pool, stream);
}

int cuDeviceGetDefaultMemPool(Pool *out, int device) {
  return is_device(device) ? (*out = &default_pools[device], SUCCESS) : INVALID_DEVICE;
}

int cuMemPoolCreate(Pool *out, const Properties *properties) {
  *out = calloc(1, sizeof **out);
  (*out)->device = located(properties);
  return SUCCESS;
}

int cuMemPoolTrimTo(Pool pool, size_t keep) {
  LOCKED;
  return trim(pool, keep), SUCCESS;
}

int cuMemPoolDestroy(Pool pool) {
  LOCKED;
  return pool->destroyed = true, trim(pool, 0), SUCCESS;
}

// Physical memory and address space

int cuMemCreate(Name *out, size_t size, const Properties *properties, uint64_t flags) {
  LOCKED;
  int device = located(properties);
  if (size % (2 * MIB)) return INVALID_VALUE;
  if (!charge(device, size)) return OUT_OF_MEMORY;
  *out = add((struct entry){PHYSICAL, .size = size, .device = device, .references = 1});
  return SUCCESS;
}

int cuMemRetainAllocationHandle(Name *out, void *address) {
  LOCKED;
  EACH(entry) {
    if (entry->kind != MAPPING || (Name)address - entry->name >= entry->size) continue;
    entry->physical->references++;
    return *out = entry->physical->name, SUCCESS;
  }
  return INVALID_VALUE;
}

int cuMemRelease(Name handle) { return drop_named(PHYSICAL, handle); }
int cuMemAddressFree(Name address, size_t size) { return drop_named(RESERVED, address); }

int cuMemAddressReserve(Name *out, size_t size, size_t alignment, Name wanted, uint64_t flags) {
  LOCKED;
  return *out = add((struct entry){RESERVED}), SUCCESS;
}

int cuMemMap(Name address, size_t size, size_t offset, Name handle, uint64_t flags) {
  LOCKED;
  struct entry *physical = find(PHYSICAL, handle);
  if (!physical || offset || size != physical->size) return INVALID_VALUE;
  physical->references++;
  add((struct entry){MAPPING, address, size, .physical = physical});
  return SUCCESS;
}

// The range may span several mappings, and must split none.
int cuMemUnmap(Name address, size_t size) {
  LOCKED;
  size_t covered = 0;
  EACH(entry) if (entry->kind == MAPPING && entry->name - address < size) covered += entry->size;
  if (covered != size) return INVALID_VALUE;
  EACH(entry) if (entry->kind == MAPPING && entry->name - address < size) drop(entry);
  return SUCCESS;
}
