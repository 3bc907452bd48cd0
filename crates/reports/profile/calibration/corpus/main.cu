// Runs the programs of the corpus, and prints a row for each case.
//   corpus time [WORD...]    measures each case
//   corpus once [WORD...]    runs each once, for softwarp
//   corpus ncu [WORD...]     runs one step of each twice, the second time inside the profiler's window
// A program runs if each WORD is its name, its set (tuning, held-out) or its kind of blocks (even, uneven, whole).
// In the last two modes, a launch of `case_border` comes before and after each case.
#include <cuda_profiler_api.h>

#include <string>

#include "../../../../base/card/record/timing.h"
#include "corpus.h"

Buffers on;

struct Entry {
  std::string name, set, blocks;
  void (*cases)();
};

static std::vector<Entry> &entries() {
  static std::vector<Entry> all;
  return all;
}

Program::Program(const char *name, Set set, Blocks blocks, void (*cases)()) {
  const char *const kinds[] = {"even", "uneven", "whole"};
  entries().push_back({name, set == TUNING ? "tuning" : "held-out", kinds[blocks], cases});
}

static std::string mode;
static const Entry *current;

extern "C" __global__ void case_border() {}

static void between_borders(std::function<void()> work) {
  case_border<<<1, 1>>>();
  CHECK(cudaDeviceSynchronize());
  work();
  case_border<<<1, 1>>>();
}

void measure(const char *version, int size, std::function<void()> work, int steps) {
  auto all_steps = [&] {
    for (int step = 0; step < steps; step++) work();
  };
  double us = 0;
  if (mode == "time") {
    us = device_us(all_steps, 21);
  } else if (mode == "ncu") {
    work();
    CHECK(cudaProfilerStart());
    between_borders(work);
    CHECK(cudaProfilerStop());
  } else {
    between_borders(all_steps);
  }
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaGetLastError());
  printf("%s\t%s\t%s\t%d\t%.2f\n", current->set.c_str(), current->name.c_str(), version, size, us);
  // Otherwise ncu's messages would land inside a row.
  fflush(stdout);
}

// `count` elements that repeat the first `period`, and room for reading a little past them.
template <typename T, typename Make>
static T *filled(size_t count, size_t period, Make make) {
  std::vector<T> values(period);
  for (size_t i = 0; i < period; i++) values[i] = make(mix(i + 1));
  T *buffer;
  CHECK(cudaMalloc(&buffer, (count + M) * sizeof(T)));
  for (size_t start = 0; start < count + M; start += period)
    CHECK(cudaMemcpy(buffer + start, values.data(), std::min(period, count + M - start) * sizeof(T), cudaMemcpyDefault));
  return buffer;
}

int main(int argc, char **argv) {
  mode = argc > 1 ? argv[1] : "time";
  on.x = filled<float>(64 * M, M, [](unsigned bits) { return (bits >> 8) / 16777216.0f; });
  on.y = filled<float>(64 * M, M, [](unsigned bits) { return (bits & 0xffffff) / 16777216.0f; });
  on.random = filled<unsigned>(16 * M, 16 * M, [](unsigned bits) { return bits; });
  on.halves = filled<half>(32 * M, M, [](unsigned bits) { return half((bits >> 8) / 16777216.0f - 0.5f); });
  CHECK(cudaMalloc(&on.out, 65 * M * sizeof(float)));

  printf("set\tprogram\tversion\tsize\tus\n");
  fflush(stdout);
  for (const Entry &entry : entries()) {
    auto fits = [&](const char *word) { return word == entry.name || word == entry.set || word == entry.blocks; };
    current = &entry;
    if (std::all_of(argv + std::min(argc, 2), argv + argc, fits)) entry.cases();
  }
}
