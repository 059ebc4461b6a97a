// A stand-in for the allocator of TensorFlow and XLA, whose two methods have the real names.
#pragma once

#include "pieces.h"

namespace tsl {

struct AllocationAttributes {};

class BFCAllocator {
 public:
  // It takes up to `limit` bytes at its first use, of pinned host memory if `on_host`.
  BFCAllocator(size_t limit, bool on_host) : limit_(limit), on_host_(on_host) {}
  // Returns null for want of memory, and throws at an alignment that is no power of two.
  void *AllocateRaw(size_t alignment, size_t size, const AllocationAttributes &attributes);
  void DeallocateRaw(void *address);

 private:
  size_t limit_;
  bool on_host_;
  Piece *pieces_ = nullptr;
};

}  // namespace tsl
