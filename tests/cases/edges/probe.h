// Runs a program's probes, each of which prints one line: its label, then what it saw.
//
// Probes run in a child process. After a sticky error or a crash, a new child goes on with the next probe. A FRESH
// probe has a process to itself. An argument selects the probes whose label contains it.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct Probe {
    const char* label;
    void (*run)();
    bool fresh;
};
static Probe probes[512];
static int probe_count;

static int enlist(Probe probe) {
    probes[probe_count++] = probe;
    return 0;
}

#define JOIN2(a, b) a##b
#define JOIN(a, b) JOIN2(a, b)
#define DEFINE(label, fresh, n)                                          \
    static void JOIN(probe, n)();                                        \
    static int JOIN(listed, n) = enlist({label, JOIN(probe, n), fresh}); \
    static void JOIN(probe, n)()
#define PROBE(label) DEFINE(label, false, __LINE__)
#define FRESH(label) DEFINE(label, true, __LINE__)

static inline void show(cudaError_t error) {
    printf(" %s", cudaGetErrorName(error));
    cudaGetLastError();
}

// Device memory that holds a copy of `from`, or zeros.
template <class T> static T* dev(size_t count, const T* from = nullptr) {
    T* p = nullptr;
    cudaMalloc(&p, count * sizeof(T));
    from ? cudaMemcpy(p, from, count * sizeof(T), cudaMemcpyHostToDevice) : cudaMemset(p, 0, count * sizeof(T));
    cudaDeviceSynchronize();
    return p;
}

template <class T> static T get(const T* p) {
    T value{};
    cudaMemcpy(&value, p, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

// What a child leaves for its parent and for the next child.
struct Progress {
    int next;
    bool in_probe;
};

static void run_probes(volatile Progress* progress, const char* filter) {
    for (bool first = true; progress->next < probe_count && (first || !probes[progress->next].fresh);) {
        Probe probe = probes[progress->next];
        progress->next = progress->next + 1;
        if (!strstr(probe.label, filter)) continue;
        alarm(300);
        first = false;
        printf("%s:", probe.label);
        progress->in_probe = true;
        probe.run();
        cudaError_t after = cudaDeviceSynchronize();
        if (after != cudaSuccess) printf(" [then %s]", cudaGetErrorName(after));
        printf("\n");
        progress->in_probe = false;
        cudaGetLastError();
        if (after != cudaSuccess || probe.fresh) return;
    }
}

int main(int argc, char** argv) {
    setvbuf(stdout, nullptr, _IONBF, 0);
    void* shared = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    volatile Progress* progress = (Progress*)shared;
    while (progress->next < probe_count) {
        if (fork() == 0) {
            run_probes(progress, argc > 1 ? argv[1] : "");
            exit(0);
        }
        int status = 0;
        wait(&status);
        if (progress->in_probe) printf(" [process died: signal %d]\n", WIFSIGNALED(status) ? WTERMSIG(status) : 0);
        progress->in_probe = false;
    }
    return 0;
}
