// What threads do together: a block's barriers, and a warp's shuffles, votes and reductions.
#include "runtime.h"

// Barriers.

static void open_if_full(u32 number) {
    Barrier *barrier = &block->barriers[number];
    u32 expected = barrier->expected ? barrier->expected : block->live;
    if (!barrier->arrived || barrier->arrived < expected) return;
    for (Thread *other = block->threads; other < block->threads + block->size; other++) {
        if (other->state != AT_BARRIER || other->place != number) continue;
        other->state = READY;
        other->result = barrier->votes;
        other->epoch++;
    }
    note_barrier();
    barrier->arrived = barrier->votes = block->polls = 0;
}

u32 barrier_arrive(u32 number, u32 expected, bool vote, bool wait) {
    if (number >= BARRIERS) fault("there is no barrier %u", number);
    if (number > block->last_barrier) block->last_barrier = number;
    block->barriers[number].arrived++;
    block->barriers[number].expected = expected;
    block->barriers[number].votes += vote;
    thread->state = wait ? AT_BARRIER : READY;
    thread->place = number;
    open_if_full(number);
    if (wait) thread_yield();
    return thread->result;
}

// Warps.

static void shuffle(Thread *lanes, int lane, u32 members) {
    Thread *self = &lanes[lane];
    int operand = self->lane_operand & 31, segment = self->segment_operand >> 8 & 31;
    int bound = (lane & segment) | (self->segment_operand & 31 & ~segment), source;
    switch (self->place) {
    case SHUFFLE_UP: source = lane - operand; break;
    case SHUFFLE_DOWN: source = lane + operand; break;
    case SHUFFLE_BFLY: source = lane ^ operand; break;
    default: source = (lane & segment) | (operand & ~segment);
    }
    self->flag = self->place == SHUFFLE_UP ? source >= bound : source <= bound;
    if (!self->flag) source = lane;
    self->result = members >> source & 1 ? lanes[source].value : JUNK;
}

// Values are extended by their sign or by zeros, so one comparison serves both.
static s64 combine(Collective kind, s64 a, s64 b) {
    switch (kind) {
    case REDUCE_ADD: return a + b;
    case REDUCE_MIN: return a < b ? a : b;
    case REDUCE_MAX: return a > b ? a : b;
    case REDUCE_AND: return a & b;
    case REDUCE_XOR: return a ^ b;
    default: return a | b;
    }
}

static void count_meeting(Warp *warp, Thread *lanes, u32 members) {
    warp->meetings++;
    if (members == warp->live) warp->last_full_meeting = warp->meetings;
    FOR_LANES(lane, members) {
        lanes[lane].last_meeting = warp->meetings;
        lanes[lane].last_met_lanes = members;
    }
}

// Answers the lanes that wait with `asker`, once all those of its mask that still live do.
static void answer_if_complete(Thread *asker) {
    Warp *warp = &block->warps[asker->number / 32];
    Thread *lanes = &block->threads[asker->number & ~31u];
    u32 members = asker->mask & warp->live;
    if (members & ~warp->waiting) return;
    Collective kind = asker->place;
    s64 total = 0;
    FOR_LANES(lane, members) {
        if (lanes[lane].place != kind || lanes[lane].mask != asker->mask) return;
        s64 value = kind == BALLOT ? lanes[lane].value << lane : lanes[lane].value;
        total = lane == __builtin_ctz(members) ? value : combine(kind, total, value);
    }
    FOR_LANES(lane, members) {
        Thread *self = &lanes[lane];
        self->state = READY;
        self->members = members;
        self->result = kind == MATCH ? 0 : total;
        if (kind >= SHUFFLE_UP && kind <= SHUFFLE_IDX) shuffle(lanes, lane, members);
        if (kind != MATCH) continue;
        FOR_LANES(other, members) self->result |= (u32)(lanes[other].value == self->value) << other;
    }
    warp->waiting &= ~members;
    if (kind == WARP_SYNC) count_meeting(warp, lanes, members);
}

u32 warp_collective(Collective kind, u32 mask, u64 value, u32 lane_operand, u32 segment_operand) {
    if (!(mask >> LANE & 1)) fault("lane is not in its own mask %#x", mask);
    thread->state = AT_COLLECTIVE;
    thread->place = kind;
    thread->mask = mask;
    thread->value = value;
    thread->lane_operand = lane_operand;
    thread->segment_operand = segment_operand;
    block->warps[thread->number / 32].waiting |= 1u << LANE;
    answer_if_complete(thread);
    thread_yield();
    return thread->result;
}

// The active lanes are those that reach the instruction in the same round of the scheduler.
u32 active_mask(u32 line) {
    thread->state = AT_ACTIVE_MASK;
    thread->place = line;
    block->at_active_mask++;
    thread_yield();
    return thread->result;
}

void answer_active_masks(void) {
    for (Thread *asker = block->threads; block->at_active_mask; asker++) {
        if (asker->state != AT_ACTIVE_MASK) continue;
        Thread *lanes = &block->threads[asker->number & ~31u];
        u32 active = 0;
        FOR_LANES(lane, block->warps[asker->number / 32].live) {
            if (lanes[lane].state == AT_ACTIVE_MASK && lanes[lane].place == asker->place)
                active |= 1u << lane;
        }
        FOR_LANES(lane, active) {
            lanes[lane].state = READY;
            lanes[lane].result = active;
            block->at_active_mask--;
        }
    }
}

// Nobody waits for a thread that has left.
void stop_waiting_for_thread(void) {
    Warp *warp = &block->warps[thread->number / 32];
    warp->live &= ~(1u << LANE);
    FOR_LANES(lane, warp->waiting) {
        if (warp->waiting >> lane & 1) answer_if_complete(thread - LANE + lane);
    }
    for (u32 number = 0; number <= block->last_barrier; number++) open_if_full(number);
}
