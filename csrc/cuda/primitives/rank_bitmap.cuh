// A set of numbers from 0 up, as a bitmap with a running count, which ranks them without a sort.
#pragma once

#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

struct Set {
    // A spare bit lets the range's end be ranked. `before` is valid once the set is counted.
    Span<FlagWord> words;

    NS_ANYWHERE bool exists() const { return words.exists(); }

    // Gives whether the value was new.
    NS_DEVICE bool add_once(int64_t value) const {
        uint64_t bit = uint64_t{1} << (value % 64);
        return !(atomic(words[value / 64].bits).fetch_or(bit, kRelaxed) & bit);
    }
    // The load spares the atomic for a value that many share.
    NS_DEVICE void add(int64_t value) const {
        if (!(atomic(words[value / 64].bits).load(kRelaxed) >> (value % 64) & 1)) add_once(value);
    }
    NS_DEVICE bool has(int64_t value) const { return words[value / 64].bits >> (value % 64) & 1; }
    // How many members are below the value.
    NS_DEVICE int64_t rank(int64_t value) const { return rank_in(words[value / 64], value); }

    NS_DEVICE static int64_t rank_in(FlagWord word, int64_t value) {
        return word.before + ns_popcount(word.bits & ((uint64_t{1} << (value % 64)) - 1));
    }

    // Between them, this many turns of a loop call visit(member, rank) for each member. A turn
    // takes every 32nd bit of a few words, so that neighbouring turns write side by side.
    static constexpr int64_t kWordsPerTurn = 4;
    NS_ANYWHERE int64_t turns() const { return ns_ceil_div(words.size, kWordsPerTurn) * kLanes; }
    template <typename Visit> NS_DEVICE void visit_members(int64_t turn, Visit visit) const {
        int64_t first = turn / kLanes * kWordsPerTurn;
        for (int64_t w = first; w < ns_min(first + kWordsPerTurn, words.size); w++) {
            FlagWord word = words[w];
            for (int64_t bit = turn % kLanes; bit < 64; bit += kLanes) {
                if (word.bits >> bit & 1) visit(64 * w + bit, rank_in(word, bit));
            }
        }
    }
};

// A set that is being counted, and where its size goes.
struct Counted {
    Set set;
    Total total;

    NS_DEVICE void store(int64_t w, FlagWord word) const {
        set.words[w] = word;
        if (w + 1 == set.words.size) total.set(word.before + ns_popcount(word.bits));
    }
    NS_DEVICE void operator()(NoPart, int64_t w, FlagWord word) const { store(w, word); }
};

Set empty_set(Device &device, int64_t range);
// To be filled by Device::pack_flags.
Set unfilled_set(Device &device, int64_t range);
void count_members(Device &device, const std::vector<Counted> &sets);
void count_members(Device &device, Set set, Total total = {});
void release(Device &device, Set set);

// The positions of the flags that are not 0, counted.
Set set_of_flags(Device &device, Span<const uint8_t> flags, Total total = {});

// Of distinct values below `range`, not counted, with faults at any others.
Set set_of_distinct(Report &report, Ints values, const char *name, int64_t range);

// A fault whose position is the value that is there more than once.
Fault repeat_fault(Report &report, const char *name);

// Runs body(member, rank) for each member.
template <typename Body> void for_each_member(Device &device, Set set, Body body) {
    device.for_each(set.turns(), [=] NS_DEVICE(int64_t turn) { set.visit_members(turn, body); });
}

// The i below `count` for which test(i) holds, counted.
template <typename Test> Set set_where(Device &device, int64_t count, Test test, Total total = {}) {
    Set set = unfilled_set(device, count);
    device.pack_flags(Jobs<NoPart>{{count, {}}}, WithoutPart<Test>{test}, Counted{set, total});
    return set;
}

void list_members(Device &device, Set set, Span<int64_t> out);

} // namespace NS_NAMESPACE
