// Does what its first argument says, for the tests of the command line.
#include <cfenv>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/wait.h>
#include <unistd.h>

__global__ void add_indices(unsigned *total) { atomicAdd(total, blockIdx.x * blockDim.x + threadIdx.x); }
__global__ void divide(float *values) { values[2] = values[0] / values[1]; }
__global__ void wild_store(int *pointer) { *pointer = 1; }
__global__ void endless(volatile int *flag) {
  flag[1] = 1;
  while (flag[0] == 0) {}
}

static void print_sum() {
  unsigned *total, result = 0;
  cudaMalloc(&total, sizeof result);
  cudaMemset(total, 0, sizeof result);
  add_indices<<<8, 128>>>(total);
  cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost);
  cudaFree(total);
  printf("sum %u\n", result);
  fflush(stdout);
}

static void spin() {
  volatile int *flag;
  cudaMallocHost((void **)&flag, 2 * sizeof(int));
  flag[0] = flag[1] = 0;
  endless<<<1, 32>>>(flag);
  while (flag[1] == 0) usleep(1000);
  puts("spinning");
  fflush(stdout);
  cudaDeviceSynchronize();
}

static void print_wild_store() {
  char *allocation;
  cudaMalloc(&allocation, 4);
  wild_store<<<1, 1>>>((int *)(allocation + (1ull << 30)));
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

static sigjmp_buf recovery;

// The host's own faults reach its handler, and a kernel's never do.
static void with_own_handler() {
  signal(SIGSEGV, [](int) { siglongjmp(recovery, 1); });
  print_sum();
  if (sigsetjmp(recovery, 1) == 0) *(volatile int *)8 = 0;
  puts("recovered");
  print_wild_store();
}

// The host may use one part of a managed buffer while a kernel uses another, whenever it installs its handler.
static void share_a_page() {
  static int *values;
  cudaMallocManaged(&values, 256 * sizeof(int));
  for (int round = 0; round < 2; round++) {
    wild_store<<<1, 1>>>(values);
    usleep(100000);
    values[100] = 2;
    cudaDeviceSynchronize();
    signal(SIGSEGV, [](int) { _exit(9); });
  }
  printf("%d %d\n", values[0], values[100]);
  cudaFree(values);
}

static void with_fork() {
  print_sum();
  if (fork() == 0) exit(3);
  int status;
  wait(&status);
  printf("child %d\n", WEXITSTATUS(status));
  print_sum();
}

// A kernel rounds to nearest whatever the host's mode, and leaves that mode alone.
static void with_rounding_down() {
  fesetround(FE_DOWNWARD);
  float *values;
  cudaMallocManaged(&values, 3 * sizeof(float));
  values[0] = 1;
  values[1] = 3;
  divide<<<1, 1>>>(values);
  cudaDeviceSynchronize();
  printf("%a %d\n", values[2], fegetround() == FE_DOWNWARD);
  cudaFree(values);
}

static void print_devices() {
  int count;
  size_t free, total;
  cudaGetDeviceCount(&count);
  cudaMemGetInfo(&free, &total);
  printf("%d devices of %zu MiB\n", count, total >> 20);
}

static void read_device_pointer() {
  volatile int *pointer;
  cudaMalloc((void **)&pointer, sizeof(int));
  printf("%d\n", *pointer);
}

static void free_device_pointer() {
  void *pointer;
  cudaMalloc(&pointer, 4);
  free(pointer);
}

__global__ void give_up() { __trap(); }

// Takes half of the device's memory and the largest grid, and uses next to nothing of either.
static void ask_for_much() {
  size_t free, total;
  void *memory;
  cudaMemGetInfo(&free, &total);
  puts(cudaGetErrorName(cudaMalloc(&memory, free / 2)));
  give_up<<<dim3(0x7fffffff, 0xffff, 0xffff), 1024>>>();
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
  long pages = 0;
  fscanf(fopen("/proc/self/statm", "r"), "%*d %ld", &pages);
  puts(pages * sysconf(_SC_PAGESIZE) < 256 << 20 ? "small" : "large");
}

__global__ void chatter() { printf("%999d\n", 0); }

// Prints twice what the buffer for `printf` holds.
static void flood() {
  size_t capacity;
  cudaDeviceGetLimit(&capacity, cudaLimitPrintfFifoSize);
  chatter<<<2 * capacity / 1000, 1>>>();
  cudaDeviceSynchronize();
}

int main(int argc, char **argv) {
  auto asked = [&](const char *name) { return argc > 1 && strcmp(argv[1], name) == 0; };
  if (asked("spin")) spin();
  else if (asked("wild")) print_wild_store();
  else if (asked("handler")) with_own_handler();
  else if (asked("share")) share_a_page();
  else if (asked("fork")) with_fork();
  else if (asked("rounding")) with_rounding_down();
  else if (asked("devices")) print_devices();
  else if (asked("dereference")) read_device_pointer();
  else if (asked("free")) free_device_pointer();
  else if (asked("much")) ask_for_much();
  else if (asked("flood")) flood();
  else print_sum();

  if (asked("at-exit")) atexit(print_sum);
  void *left;
  if (asked("exit")) cudaMalloc(&left, 4);
  if (asked("abort")) abort();
  return asked("exit") ? atoi(argv[2]) : 0;
}
