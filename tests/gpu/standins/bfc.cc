#include "bfc.h"

namespace tsl {

void *BFCAllocator::AllocateRaw(size_t alignment, size_t size, const AllocationAttributes &) {
  if (alignment & (alignment - 1)) throw alignment;
  // Like the real one, it asks for a tenth less each time that the driver refuses.
  for (size_t region = limit_; !pieces_ && region >= size; region = region / 10 * 9) {
    Name address;
    int status = on_host_ ? cuMemHostAlloc((void **)&address, region, 0)
                          : cuMemAlloc_v2(&address, region);
    if (status == SUCCESS) insert_piece(&pieces_, address, address, region);
  }
  return (void *)take_piece(pieces_, round_up(size, 256));
}

void BFCAllocator::DeallocateRaw(void *address) { return_piece(pieces_, (Name)address); }

}  // namespace tsl
