// A small caching allocator after PyTorch's, which reports to the real libc10's hooks.
//
// PYTORCH_ALLOC_CONF chooses, as there, between segments from cudaMalloc, segments from
// cuMemCreate (`expandable_segments:True`) and no cache or hooks (`backend:cudaMallocAsync`).

#include <string.h>

#include "board.h"
#include "pieces.h"

void report_usage(Name address, int64_t size, size_t allocated, size_t reserved, unsigned device)
    __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_failure(int64_t size, size_t allocated, size_t reserved, unsigned device)
    __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

static struct cache {
  // For small blocks and for large ones.
  Piece *lists[2];
  size_t allocated, reserved;
} caches[DEVICES];

static bool is_set(const char *name) { return strstr(getenv("PYTORCH_ALLOC_CONF") ?: "", name); }
static bool is_expandable(void) { return is_set("expandable_segments:True"); }
static bool is_async(void) { return is_set("backend:cudaMallocAsync"); }

// A c10::Device, with junk above its two bytes as real callers leave.
static unsigned c10_device(int device) { return 0xbeef0001 | device << 8; }

static int new_segment(Name *out, size_t size, int device) {
  if (!is_expandable()) return cudaMalloc(out, size);
  Name handle;
  return cuMemCreate(&handle, size, &(Properties){1, 0, ON_DEVICE, device}, 0)
      ?: cuMemAddressReserve(out, size, 0, 0, 0)
      ?: cuMemMap(*out, size, 0, handle, 0)
      ?: cuMemRelease(handle);
}

static bool grow(Piece **list, size_t wanted, int device) {
  size_t size = wanted <= MIB ? 2 * MIB : wanted < 10 * MIB ? 20 * MIB : round_up(wanted, 2 * MIB);
  Name segment;
  if (new_segment(&segment, size, device)) return false;
  insert_piece(list, segment, segment, size);
  caches[device].reserved += size;
  return true;
}

void empty_cache(int device) {
  for (int large = 0; large < 2; large++) {
    for (Piece **at = &caches[device].lists[large], *piece; (piece = *at);) {
      bool is_last = !piece->next || piece->next->segment != piece->segment;
      if (piece->in_use || piece->address != piece->segment || !is_last) {
        at = &piece->next;
        continue;
      }
      if (!is_expandable()) cudaFree(piece->segment);
      else cuMemUnmap(piece->segment, piece->size), cuMemAddressFree(piece->segment, piece->size);
      caches[device].reserved -= piece->size;
      *at = piece->next;
      free(piece);
    }
  }
}

// Returns 0 for want of memory.
Name tensor_allocate(size_t size, int device) {
  struct cache *cache = &caches[device];
  Name address;
  if (is_async()) {
    if (cudaMallocAsync(&address, size, 0)) return 0;
    cache->allocated += size;
    if (cache->allocated > cache->reserved) cache->reserved = cache->allocated;
    return address;
  }
  size = round_up(size, 512);
  Piece **list = &cache->lists[size > MIB];
  while (!(address = take_piece(*list, size))) {
    if (grow(list, size, device) || (empty_cache(device), grow(list, size, device))) continue;
    report_failure(size, cache->allocated, cache->reserved, c10_device(device));
    return 0;
  }
  cache->allocated += size;
  report_usage(address, size, cache->allocated, cache->reserved, c10_device(device));
  return address;
}

void tensor_free(Name address, size_t size, int device) {
  struct cache *cache = &caches[device];
  if (is_async()) {
    cudaFreeAsync(address, 0);
    cache->allocated -= size;
    return;
  }
  size = return_piece(cache->lists[size > MIB], address);
  cache->allocated -= size;
  report_usage(address, -size, cache->allocated, cache->reserved, c10_device(device));
}

size_t memory_allocated(int device) { return caches[device].allocated; }
size_t memory_reserved(int device) { return caches[device].reserved; }
