// Finds two accesses of one launch that nothing orders, and lists them in `races_file`.
//
// One access comes before another if they are of one thread, if a barrier or a __syncwarp lies
// between them, or if a release and an acquire link their blocks. Shuffles and votes order nothing.
// Two atomic or volatile accesses never race. A block's epoch is the count of its barriers so far.
#include "runtime.h"

typedef struct {
    const Site *site;
    u32 block, epoch, meetings;
    u16 thread;
    u8 bytes; // A bit for each byte of the word. It is 0 where there has been no access.
} Access;

// What is remembered of a word of 4 bytes. Older accesses are forgotten, so a race can be missed.
enum { PLAIN_WRITE, ATOMIC_WRITE, FIRST_READ, OTHER_READ, REMEMBERED };
typedef Access Shadow[REMEMBERED];

// All that the block did before this epoch.
typedef struct {
    u32 block, epoch;
} Release;

typedef struct {
    Release *items;
    u32 count;
} Releases;

enum { PAGE_WORDS = 256, PAGE_BUCKETS = 1 << 18, MOST_REPORTS = 256 };

typedef struct Page {
    u64 key;
    struct Page *next_in_bucket, *older;
    Releases released; // Through any word of the page, which is coarse.
    Shadow words[PAGE_WORDS];
} Page;

const char *races_file;
static Page *buckets[PAGE_BUCKETS], *newest_page;

// What each resident block has acquired. All its threads may rely on that after its next barrier.
static struct {
    Releases releases;
    u32 before_barrier;
} acquired[MOST_RESIDENT];

// The pairs of sites that this launch has reported.
static u64 reported[MOST_REPORTS];
static u32 report_count;

static Page *page_of(u64 address) {
    // Each slot has shared memory of its own.
    u64 key = address / (4 * PAGE_WORDS) + (is_shared(address) ? (block->slot + 1ull) << 54 : 0);
    Page **bucket = &buckets[mix(key, 0) % PAGE_BUCKETS];
    for (Page *page = *bucket; page; page = page->next_in_bucket)
        if (page->key == key) return page;
    Page *page = calloc(1, sizeof(Page));
    if (!page) fault("out of memory");
    page->key = key;
    page->next_in_bucket = *bucket;
    page->older = newest_page;
    return *bucket = newest_page = page;
}

static bool covers(const Release *items, u32 count, Release wanted) {
    for (u32 i = 0; i < count; i++)
        if (items[i].block == wanted.block && items[i].epoch >= wanted.epoch) return true;
    return false;
}

static void add_release(Releases *to, Release release) {
    if (covers(to->items, to->count, release)) return;
    if (!(to->items = realloc(to->items, (to->count + 1) * sizeof release))) fault("out of memory");
    to->items[to->count++] = release;
}

static void acquire(const Page *page) {
    for (u32 i = 0; i < page->released.count; i++)
        add_release(&acquired[block->slot].releases, page->released.items[i]);
}

static bool has_met_since(const Access *earlier) {
    if (earlier->thread / 32 != thread->number / 32) return false;
    if (earlier->meetings < block->warps[thread->number / 32].last_full_meeting) return true;
    return earlier->meetings < thread->last_meeting &&
           thread->last_met_lanes >> earlier->thread % 32 & 1;
}

static bool is_ordered(const Access *earlier, bool in_shared) {
    if (earlier->block == block->number) {
        return earlier->thread == thread->number || earlier->epoch < thread->epoch ||
               has_met_since(earlier);
    }
    if (in_shared) return true; // It is of a block that had this slot before.
    return covers(acquired[block->slot].releases.items, acquired[block->slot].before_barrier,
                  (Release){earlier->block, earlier->epoch + 1});
}

static void report_race(const Access *earlier, const Access *now, bool in_shared) {
    u64 key = mix((u64)earlier->site, (u64)now->site);
    for (u32 i = 0; i < report_count; i++)
        if (reported[i] == key) return;
    if (report_count == MOST_REPORTS) return;
    reported[report_count++] = key;
    const char *kinds[] = {"read", "write", "atomic read", "atomic write"};
    const char *between = earlier->block != now->block               ? "blocks"
                          : earlier->thread / 32 != now->thread / 32 ? "warps"
                                                                     : "lanes";
    FILE *file = fopen(races_file, "a");
    if (!file) fault("cannot write to %s", races_file);
    fprintf(file, "%s memory, between %s: %s at %s, then %s at %s\n",
            in_shared ? "shared" : "global", between,
            kinds[earlier->site->kind & (WRITES | ATOMIC)], earlier->site->source_line,
            kinds[now->site->kind & (WRITES | ATOMIC)], now->site->source_line);
    fclose(file);
}

static void check_and_remember(Shadow shadow, const Access *now, bool in_shared) {
    u32 kind = now->site->kind;
    for (int i = 0; i < (kind & WRITES ? REMEMBERED : FIRST_READ); i++) {
        if (!(shadow[i].bytes & now->bytes) || shadow[i].site->kind & kind & ATOMIC) continue;
        if (!is_ordered(&shadow[i], in_shared)) report_race(&shadow[i], now, in_shared);
    }
    if (kind & WRITES) {
        shadow[kind & ATOMIC ? ATOMIC_WRITE : PLAIN_WRITE] = *now;
    } else {
        bool keeps_first = shadow[FIRST_READ].bytes && !is_ordered(&shadow[FIRST_READ], in_shared);
        shadow[keeps_first ? OTHER_READ : FIRST_READ] = *now;
    }
}

void note_access(u64 address, const Site *site) {
    bool in_shared = is_shared(address);
    Page *page = page_of(address);
    Access now = {.site = site,
                  .block = block->number,
                  .epoch = thread->epoch,
                  .meetings = block->warps[thread->number / 32].meetings,
                  .thread = thread->number,
                  .bytes = site->bytes < 4 ? ((1 << site->bytes) - 1) << address % 4 : 15};
    for (u64 word = address / 4; word <= (address + site->bytes - 1) / 4; word++)
        check_and_remember(page->words[word % PAGE_WORDS], &now, in_shared);
    if (!(site->kind & ATOMIC) || in_shared) return;
    thread->last_atomic_address = address;
    if (site->kind & ACQUIRES) acquire(page);
    u32 released = site->kind & RELEASES ? thread->epoch : thread->fenced_epoch;
    if (site->kind & WRITES && released)
        add_release(&page->released, (Release){block->number, released});
}

// A fence makes an acquire of the atomic before it, and a release of those after it.
void note_fence(void) {
    if (!races_file) return;
    thread->fenced_epoch = thread->epoch;
    if (thread->last_atomic_address) acquire(page_of(thread->last_atomic_address));
}

void note_barrier(void) {
    acquired[block->slot].before_barrier = acquired[block->slot].releases.count;
}

void forget_block(void) {
    acquired[block->slot].before_barrier = acquired[block->slot].releases.count = 0;
}

void forget_launch(void) {
    report_count = 0;
    for (Page *page; (page = newest_page);) {
        newest_page = page->older;
        buckets[mix(page->key, 0) % PAGE_BUCKETS] = NULL;
        free(page->released.items);
        free(page);
    }
}
