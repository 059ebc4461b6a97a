// The imaginary machine, and the file through which its NVML sees what its driver holds.
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)
#define DEVICES 2
#define CAPACITY (8192 * MIB)
// What a context takes without any allocation call.
#define CONTEXT_BYTES (64 * MIB)
// What a process outside the job holds on each device.
#define STRANGER_BYTES (128 * MIB)

struct board {
  // The ID that NVML gives for the job. A test may overwrite it.
  uint32_t pid;
  uint64_t used[DEVICES];
};

// The file named by STANDIN_BOARD, or without one a board that nobody else sees.
static inline struct board *open_board(void) {
  const char *path = getenv("STANDIN_BOARD");
  if (!path) return (struct board *)calloc(1, sizeof(struct board));
  int file = open(path, O_RDWR | O_CREAT, 0666);
  if (file < 0 || ftruncate(file, sizeof(struct board))) abort();
  void *board = mmap(0, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (board == MAP_FAILED) abort();
  close(file);
  return (struct board *)board;
}
