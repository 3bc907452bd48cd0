#include <string.h>

int list_cuda(void), list_nvml(void), launch(void), compile(void);

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "launch";
  if (!strcmp(mode, "cuda")) return list_cuda();
  if (!strcmp(mode, "nvml")) return list_nvml();
  if (!strcmp(mode, "nvrtc")) return compile();
  return launch();
}
