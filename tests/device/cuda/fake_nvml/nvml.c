// The library of an older driver, whose GPU is hot and at its power limit, and will not say what that is.
#include <stdio.h>
#include <string.h>

enum { success = 0, invalid_argument = 2, not_supported = 3 };
static int gpu;

int nvmlInit_v2(void) { return success; }

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  return snprintf(text, size, "580.1") > 0 ? success : invalid_argument;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus, void** device) {
  *device = &gpu;
  return strcmp(bus, "emulated") == 0 ? success : invalid_argument;
}

int nvmlDeviceGetClockInfo(void* device, int clock, unsigned* megahertz) {
  const unsigned graphics_sm_memory_video[] = {1, 1410, 1593, 2};
  *megahertz = graphics_sm_memory_video[clock];
  return device == &gpu ? success : invalid_argument;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* device, unsigned long long* reasons) {
  *reasons = 0x27;  // Also idle and set by hand, which are no throttling.
  return device == &gpu ? success : invalid_argument;
}

int nvmlDeviceGetEnforcedPowerLimit(void* device, unsigned* milliwatts) {
  *milliwatts = 0;
  return device == &gpu ? not_supported : invalid_argument;
}
