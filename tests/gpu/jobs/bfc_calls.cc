// A job on a BFC allocator, which says to the byte what each of its functions holds.

#include "cases.h"
#include "../standins/bfc.h"

static tsl::AllocationAttributes attributes;
// The driver refuses this much, so the allocator has to ask again for less.
static tsl::BFCAllocator on_device(CAPACITY * 6 / 5, false), on_host(8 * MIB, true);

CASE(tensors, for (int at = 0; at < 3; at++) p = on_device.AllocateRaw(64, size, attributes);
     CHECK(p); on_device.DeallocateRaw(p); GPU(2 * size))
CASE(staging, CHECK(on_host.AllocateRaw(64, size, attributes)); GPU(0); PINNED(8 * MIB))
CASE(throwing,
     try { on_device.AllocateRaw(3, size, attributes); CHECK(!"thrown"); } catch (size_t) {}
     CHECK(on_device.AllocateRaw(64, size, attributes)); GPU(size))
CASE(scratch_space, CHECK(!on_device.AllocateRaw(64, CAPACITY, attributes));
     CHECK(on_device.AllocateRaw(64, size, attributes)); GPU(size))
CASE(refused, CHECK(!on_device.AllocateRaw(64, CAPACITY + 5, attributes)))

int main() {
  Context context;
  OK(cuInit(0));
  OK(cuCtxCreate_v4(&context, 0, 0, device = 1));
  tensors(), staging(), throwing(), scratch_space(), refused();
  step("done");
}
