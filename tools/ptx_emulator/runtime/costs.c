// Counts a launch's memory traffic, and tells the observer of each launch, memset and copy.
#include "runtime.h"

enum { SECTOR_BYTES = 32 };

EXPORT void (*ptx_emulator_observer)(const Cost *);
Cost cost;

// A hash table of counts, which a new generation empties.
typedef struct {
    u64 key;
    u32 generation, count;
} Slot;

static struct {
    Slot *slots;
    u64 size, used;
    u32 generation;
} seen;

static Slot *find_slot(u64 key) {
    for (u64 i = key;; i++) {
        Slot *slot = &seen.slots[i & (seen.size - 1)];
        if (slot->generation != seen.generation || slot->key == key) return slot;
    }
}

// How often this block has asked for the key before.
static u32 times_seen(u64 key) {
    if (2 * seen.used >= seen.size) {
        Slot *old = seen.slots;
        u64 old_size = seen.size;
        seen.size = old_size ? 2 * old_size : 1024;
        if (!(seen.slots = calloc(seen.size, sizeof(Slot)))) fault("out of memory");
        for (u64 i = 0; i < old_size; i++)
            if (old[i].generation == seen.generation) *find_slot(old[i].key) = old[i];
        free(old);
    }
    Slot *slot = find_slot(key);
    if (slot->generation != seen.generation) {
        *slot = (Slot){key, seen.generation, 0};
        seen.used++;
    }
    return slot->count++;
}

void start_counting_block(void) {
    seen.generation++;
    seen.used = 0;
}

// The n-th executions of an instruction by the lanes of a warp are taken to be one access.
void count_sector(u64 address, const Site *site) {
    u32 execution = times_seen(mix(mix(1, thread->number), (u64)site));
    u64 access = mix(mix(mix(2, thread->number / 32), (u64)site), execution);
    if (!times_seen(mix(access, address / SECTOR_BYTES))) cost.sector_bytes += SECTOR_BYTES;
}

void report_launch(void) {
    if (!ptx_emulator_observer) return;
    cost.name = demangled(kernel->name);
    ptx_emulator_observer(&cost);
    free((char *)cost.name);
}

void report_transfer(const char *name, u64 bytes) {
    u64 sectors = (bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
    if (ptx_emulator_observer)
        ptx_emulator_observer(&(Cost){.name = name, .sector_bytes = sectors * SECTOR_BYTES});
}
