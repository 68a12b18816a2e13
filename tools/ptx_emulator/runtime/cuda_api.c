// The part of CUDA's runtime that nvcc's host code, Thrust and CUB call.
#include "runtime.h"

// The tests' back end cuda-on-host reads it.
EXPORT s64 ns_cuda_on_host_waits;

// What nvcc's stubs call. The handle of a fat binary is its Module.

// From the host's stand-in for a kernel or a variable to the real one.
typedef struct Link {
    const void *host;
    void *device;
    struct Link *next;
} Link;

static Link *links;

static void add_link(const void *host, void *device) {
    Link *link = malloc(sizeof(Link));
    *link = (Link){host, device, links};
    links = link;
}

static void *linked(const void *host) {
    for (Link *link = links; link; link = link->next)
        if (link->host == host || link->device == host) return link->device;
    fault("%p is neither a kernel nor a device variable", host);
}

void __cudaRegisterFunction(Module *module, const void *host, char *unused, const char *name) {
    for (Kernel *entry = module->kernels; entry->name; entry++)
        if (!strcmp(entry->name, name)) add_link(host, entry);
}

void __cudaRegisterVar(Module *module, const void *host, char *unused, const char *name) {
    for (Variable *entry = module->variables; entry->name; entry++)
        if (!strcmp(entry->name, name)) add_link(host, entry);
}

void __cudaRegisterFatBinaryEnd(Module *module) {}
void __cudaUnregisterFatBinary(Module *module) {}

static _Thread_local cudaLaunchConfig_t pushed;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 size, size_t bytes, cudaStream_t stream) {
    pushed = (cudaLaunchConfig_t){grid, size, bytes, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *size, size_t *bytes, void **stream) {
    *grid = pushed.gridDim;
    *size = pushed.blockDim;
    *bytes = pushed.dynamicSmemBytes;
    *stream = pushed.stream;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(Kernel **found, const void *host) {
    *found = linked(host);
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(Kernel *chosen, dim3 grid, dim3 size, void **arguments, size_t bytes,
                               cudaStream_t stream) {
    launch(chosen, grid, size, arguments, bytes);
    return cudaSuccess;
}

// CUDA's runtime. A call that is missing here stops the link. Errors abort, so none is returned.

cudaError_t cudaLaunchKernel(const void *host, dim3 grid, dim3 size, void **arguments, size_t bytes,
                             cudaStream_t stream) {
    return __cudaLaunchKernel(linked(host), grid, size, arguments, bytes, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *how, const void *host, void **arguments) {
    return cudaLaunchKernel(host, how->gridDim, how->blockDim, arguments, how->dynamicSmemBytes, 0);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    switch (attribute) {
    // Few, so that loops over the grid's size go round in tests. An H100's, for costs.
    case cudaDevAttrMultiProcessorCount: *value = ptx_emulator_observer ? 132 : 2; break;
    case cudaDevAttrComputeCapabilityMajor: *value = 9; break;
    case cudaDevAttrComputeCapabilityMinor: *value = 0; break;
    case cudaDevAttrWarpSize: *value = 32; break;
    case cudaDevAttrMaxGridDimX: *value = INT32_MAX; break;
    case cudaDevAttrMaxGridDimY: *value = 65535; break;
    case cudaDevAttrMaxThreadsPerBlock: *value = MOST_THREADS; break;
    case cudaDevAttrMaxThreadsPerMultiProcessor: *value = 2 * MOST_THREADS; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = DEFAULT_SHARED_BYTES; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = MOST_SHARED_BYTES; break;
    default: fault("unknown device attribute %d", attribute);
    }
    return cudaSuccess;
}

// Only the fields that size a launch. The others are 0.
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    *properties = (struct cudaDeviceProp){.major = 9,
                                          .warpSize = 32,
                                          .maxGridSize = {INT32_MAX, 65535, 65535},
                                          .maxThreadsPerBlock = MOST_THREADS,
                                          .maxThreadsPerMultiProcessor = 2 * MOST_THREADS,
                                          .sharedMemPerBlock = DEFAULT_SHARED_BYTES,
                                          .sharedMemPerBlockOptin = MOST_SHARED_BYTES};
    return cudaDeviceGetAttribute(&properties->multiProcessorCount, cudaDevAttrMultiProcessorCount,
                                  device);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *host) {
    Kernel *asked = linked(host);
    *attributes = (struct cudaFuncAttributes){.sharedSizeBytes = asked->static_shared_bytes,
                                              .maxThreadsPerBlock = asked->most_threads,
                                              .ptxVersion = 90,
                                              .binaryVersion = 90};
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *host, enum cudaFuncAttribute attribute, int value) {
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize)
        ((Kernel *)linked(host))->allowed_dynamic_bytes = value;
    return cudaSuccess;
}

cudaError_t cudaFuncSetCacheConfig(const void *host, enum cudaFuncCache how) { return cudaSuccess; }

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *host,
                                                                   int size, size_t bytes,
                                                                   unsigned flags) {
    *blocks = 1;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    *device = 0;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return cudaSuccess; }
cudaError_t cudaGetLastError(void) { return cudaSuccess; }
cudaError_t cudaPeekAtLastError(void) { return cudaSuccess; }
const char *cudaGetErrorName(cudaError_t error) { return "emulated"; }
const char *cudaGetErrorString(cudaError_t error) { return "an error from Thrust or CUB"; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    __atomic_add_fetch(&ns_cuda_on_host_waits, 1, __ATOMIC_RELAXED);
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void) { return cudaStreamSynchronize(0); }

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
    memset(to, value, bytes);
    report_transfer("memset", bytes);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    memcpy(to, from, bytes);
    report_transfer("copy", kind == cudaMemcpyDeviceToDevice ? 2 * bytes : bytes);
    return cudaSuccess;
}

cudaError_t cudaGetSymbolAddress(void **address, const void *symbol) {
    *address = ((Variable *)linked(symbol))->data;
    return cudaSuccess;
}

cudaError_t cudaMemcpyToSymbolAsync(const void *symbol, const void *from, size_t bytes,
                                    size_t offset, enum cudaMemcpyKind kind, cudaStream_t stream) {
    Variable *variable = linked(symbol);
    if (offset + bytes > variable->bytes) fault("copy beyond the end of %s", variable->name);
    return cudaMemcpyAsync((char *)variable->data + offset, from, bytes, kind, stream);
}
