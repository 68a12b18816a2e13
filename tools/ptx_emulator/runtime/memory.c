// The spaces of memory, and the checks of each access. Global memory is the host's own.
#include "runtime.h"

#include <sys/mman.h>

enum { LOCAL_BYTES = (64 << 10) + 64, PARAMETER_BYTES = 32 << 10, PARAMETER_ALIGNMENT = 64 };
static const u64 ALL_LOCAL_BYTES = (u64)MOST_RESIDENT * MOST_THREADS * LOCAL_BYTES;

_Alignas(1024) char shared_memory[MOST_SHARED_BYTES];
static _Alignas(PARAMETER_ALIGNMENT) char parameter_memory[PARAMETER_BYTES];
static char *local_memory;
u64 last_global_address;

// Only the pages that are touched take memory.
void *reserve(u64 bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED) fault("out of memory");
    return start;
}

__attribute__((constructor)) static void reserve_local_memory(void) {
    local_memory = reserve(ALL_LOCAL_BYTES);
}

static u64 own_local_memory(void) {
    return (u64)local_memory + ((u64)block->slot * MOST_THREADS + thread->number) * LOCAL_BYTES;
}

// A kernel may take the address of a __grid_constant__ parameter. In a space of their own, its
// loads are not mistaken for global traffic.
void **copy_arguments(void **arguments) {
    static void *copies[PARAMETER_BYTES / PARAMETER_ALIGNMENT];
    for (u32 i = 0, offset = 0, bytes; (bytes = kernel->parameter_bytes[i]); i++) {
        if (offset + bytes > PARAMETER_BYTES) fault("the parameters are too large");
        copies[i] = memcpy(parameter_memory + offset, arguments[i], bytes);
        offset = (offset + bytes + PARAMETER_ALIGNMENT - 1) & -PARAMETER_ALIGNMENT;
    }
    return copies;
}

static bool is_parameter(u64 address) { return address - (u64)parameter_memory < PARAMETER_BYTES; }
bool is_shared(u64 address) { return address - (u64)shared_memory < sizeof shared_memory; }
bool is_local(u64 address) { return address - (u64)local_memory < ALL_LOCAL_BYTES; }
bool is_global(u64 address) {
    return !is_shared(address) && !is_local(address) && !is_parameter(address);
}

static _Noreturn void bad_access(const char *what, u64 address, const Site *site) {
    fault("%s: %u bytes at %#lx, in %s", what, site->bytes, address, site->source_line);
}

static u64 aligned(u64 address, const Site *site) {
    if (address & (site->bytes - 1)) bad_access("misaligned access", address, site);
    return address;
}

u64 const_address(u64 address, const Site *site) {
    if (site->kind & WRITES) bad_access("store to constant memory", address, site);
    return aligned(address, site);
}

// Present if AddressSanitizer's malloc is preloaded, which knows where each allocation ends.
__attribute__((weak)) int __asan_address_is_poisoned(u64 address);
__attribute__((weak)) void __asan_describe_address(u64 address);

u64 global_address(u64 address, const Site *site) {
    last_global_address = aligned(address, site);
    // Allocations start aligned, so the last byte decides.
    if (__asan_address_is_poisoned && __asan_address_is_poisoned(address + site->bytes - 1)) {
        __asan_describe_address(address);
        bad_access("global memory out of bounds or released", address, site);
    }
    if (ptx_emulator_observer) count_sector(address, site);
    if (races_file) note_access(address, site);
    return address;
}

u64 shared_address(u32 offset, const Site *site) {
    if ((u64)offset + site->bytes > shared_bytes)
        bad_access("shared memory out of bounds", offset, site);
    u64 address = aligned((u64)shared_memory + offset, site);
    if (races_file) note_access(address, site);
    return address;
}

u64 local_address(u64 address, const Site *site) {
    s64 offset = address - own_local_memory();
    if (offset < 0 || offset + site->bytes > thread->local_bytes)
        bad_access("local memory out of bounds", offset, site);
    return aligned(address, site);
}

u64 generic_address(u64 address, const Site *site) {
    if (is_shared(address)) return shared_address(address - (u64)shared_memory, site);
    if (is_local(address)) return local_address(address, site);
    return is_parameter(address) ? const_address(address, site) : global_address(address, site);
}

u64 allocate_local(u32 bytes, u32 alignment) {
    u32 offset = (thread->local_bytes + alignment - 1) & -alignment;
    if (offset + bytes > LOCAL_BYTES) fault("more local memory than LOCAL_BYTES");
    thread->local_bytes = offset + bytes;
    return (u64)memset((char *)own_local_memory() + offset, (u8)JUNK, bytes);
}
