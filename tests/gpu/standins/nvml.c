// A stand-in for libnvidia-ml.so.1, which reports what the stand-in driver holds.
//
// It numbers the devices in the opposite order to CUDA. STANDIN_NVML picks a driver's quirk:
// `unavailable` gives no figure for any process, and `zero` gives 0.

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "board.h"

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, INSUFFICIENT_SIZE = 7, VERSION_MISMATCH = 25 };

// Above any real PID.
#define STRANGER (1 << 23)

typedef struct {
  unsigned version;
  uint64_t total, reserved, free, used;
} Memory;

typedef struct {
  unsigned pid;
  uint64_t bytes;
  unsigned gpu_instance, compute_instance;
} Process;

// A device's handle points to what the job holds on it.
typedef volatile uint64_t *Device;

static struct board *board;

static bool has_quirk(const char *name) { return !strcmp(getenv("STANDIN_NVML") ?: "", name); }

static Process process(unsigned pid, uint64_t bytes) {
  bytes = has_quirk("unavailable") ? UINT64_MAX : has_quirk("zero") ? 0 : bytes;
  return (Process){pid, bytes, -1, -1};
}

static int name(const char *format, Device device, char *out, unsigned room) {
  int length = snprintf(out, room, format, (int)(device - board->used));
  return length < (int)room ? SUCCESS : INSUFFICIENT_SIZE;
}

int nvmlInit_v2(void) { return board = board ?: open_board(), SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *out) { return *out = DEVICES, SUCCESS; }

int nvmlSystemGetDriverVersion(char *out, unsigned room) {
  return snprintf(out, room, "1.0"), SUCCESS;
}

int nvmlDeviceGetUUID(Device device, char *out, unsigned room) {
  return name("GPU-%d", device, out, room);
}

int nvmlDeviceGetName(Device device, char *out, unsigned room) {
  return name("Stand-in %d", device, out, room);
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *out) {
  return index < DEVICES ? (*out = &board->used[DEVICES - 1 - index], SUCCESS) : INVALID_ARGUMENT;
}

int nvmlDeviceGetMemoryInfo_v2(Device device, Memory *out) {
  if (out->version != (2u << 24 | sizeof *out)) return VERSION_MISMATCH;
  uint64_t used = *device + STRANGER_BYTES;
  *out = (Memory){out->version, CAPACITY, 0, CAPACITY - used, used};
  return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned *count, Process *out) {
  uint64_t bytes = *device;
  unsigned room = *count;
  *count = bytes ? 2 : 1;
  if (room < *count) return INSUFFICIENT_SIZE;
  out[0] = process(STRANGER, STRANGER_BYTES);
  if (bytes) out[1] = process(board->pid, bytes);
  return SUCCESS;
}
