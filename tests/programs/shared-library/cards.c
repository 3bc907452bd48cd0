#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nvml.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Prints the PCI bus of each device, which tells them apart, or the error.
int list_cuda(void) {
  int count = -1, bus;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status) printf("%s %d", cudaGetErrorName(status), count);
  for (int device = 0; !status && device < count; ++device) {
    status = cudaDeviceGetAttribute(&bus, cudaDevAttrPciBusId, device);
    printf("%d;", bus);
  }
  return 0;
}

int list_nvml(void) {
  unsigned count, watts;
  char name[NVML_DEVICE_NAME_V2_BUFFER_SIZE];
  nvmlDevice_t device;
  nvmlMemory_t memory;
  nvmlPciInfo_t pci;
  if (nvmlDeviceGetCount(&count) != NVML_ERROR_UNINITIALIZED || nvmlInit() || nvmlDeviceGetCount(&count)) return 1;
  if (nvmlDeviceGetHandleByIndex(count, &device) != NVML_ERROR_INVALID_ARGUMENT) return 2;
  if (nvmlDeviceGetHandleByIndex(count - 1, &device) || nvmlDeviceGetName(device, name, sizeof name)) return 3;
  if (nvmlDeviceGetMemoryInfo(device, &memory) || nvmlDeviceGetPciInfo(device, &pci)) return 4;
  printf("%u, %s, %llu, %s\n", count, name, memory.total >> 20, pci.busId);
  return nvmlDeviceGetPowerUsage(device, &watts) != NVML_ERROR_NOT_SUPPORTED || nvmlShutdown();
}

// Prints whether a cubin for a dropped architecture carries its limit on registers.
int compile(void) {
  const char *options[] = {"--gpu-architecture=sm_52", "--maxrregcount=24"};
  nvrtcProgram program;
  size_t size;
  if (nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, NULL, NULL)) return 1;
  if (nvrtcCompileProgram(program, 2, options) || nvrtcGetCUBINSize(program, &size)) return 2;
  char *cubin = malloc(size);
  if (nvrtcGetCUBIN(program, cubin) || strlen(cubin) >= size) return 3;
  printf("%d\n", strstr(cubin, "-maxrregcount=24") != NULL);
  return cuInit(0) || !cublasGetStatusName(CUBLAS_STATUS_SUCCESS);
}
