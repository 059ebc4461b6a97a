// A job with no Python and no CUDA runtime, whose own pool never gives memory back. Its first
// validation needs far more than training does.

#include "cases.h"
#include "../standins/pieces.h"

static Piece *pieces;

SITE static Name pool_allocate(size_t bytes) {
  Name address;
  while (!(address = take_piece(pieces, bytes))) {
    OK(cuMemAlloc_v2(&address, bytes));
    insert_piece(&pieces, address, address, bytes);
  }
  return address;
}

static void run_layers(size_t bytes) {
  Name layers[6];
  for (int at = 0; at < 6; at++) layers[at] = pool_allocate(bytes);
  for (int at = 0; at < 6; at++) return_piece(pieces, layers[at]);
  usleep(20000);
}

SITE static void train_step(void) { run_layers(40 * MIB), keep(0); }
SITE static void run_validation(void) { run_layers(300 * MIB), keep(0); }

int main(void) {
  Context context;
  OK(cuInit(0));
  OK(cuCtxCreate_v4(&context, 0, 0, 0));
  for (int epoch = 0; epoch < 20; epoch++) {
    dprintf(1, "epoch %d\n", epoch);
    for (int batch = 0; batch < 10; batch++) train_step();
    if (epoch % 4 == 3 && epoch > 4) run_validation();
  }
}
