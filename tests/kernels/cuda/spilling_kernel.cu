// Has every fault that scripts/dev/check-machine-code looks for: 64 live values do not fit in 32 registers.
__global__ void __launch_bounds__(1024, 2) spilling(volatile float* data) {
  float values[64];
#pragma unroll
  for (int index = 0; index < 64; ++index) values[index] = data[index];
#pragma unroll
  for (int index = 0; index < 64; ++index) data[index] = values[63 - index];
}
