// The best matches of one query, kept in order across the lanes of its warp.
#pragma once

#include "cuda/neighbors/probe.cuh"
#include "cuda/primitives/team_sort.cuh"

namespace NS_NAMESPACE {

// Two to a lane. A search for more is repeated, each time from where the last one ended.
constexpr int kMatchesPerSearch = 2 * kLanes;

// Candidates wait here, in shared memory, until there are enough of them to be worth a sort.
template <typename Key> struct MatchQueue {
    Match<Key> slots[2 * kLanes];
};

// The first `k` of the matches from `floor` up to, and without, `bound`.
template <typename Key> class BestMatches {
  public:
    using Matches = PerLane<Match<Key>>;

    NS_DEVICE BestMatches(Warp warp, MatchQueue<Key> &queue, int k, Match<Key> floor,
                          Match<Key> bound)
        : queue_(queue.slots), k_(k), missing_(k), floor_(floor), bound_(bound) {
        warp.each([&](int lane) { low_[lane] = high_[lane] = Match<Key>::none(); });
    }

    // Nothing from here on can be among the best.
    NS_DEVICE Match<Key> bound() const { return bound_; }

    NS_DEVICE void offer(Warp warp, Matches found) {
        queued_ +=
            warp.compact([&](int lane) { return found[lane] < bound_ && !(found[lane] < floor_); },
                         [&](int lane, int nth) { queue_[queued_ + nth] = found[lane]; });
        // The first bound is worth a sort of its own, as it ends most of the walk.
        while (queued_ >= (missing_ > 0 && missing_ < kLanes ? missing_ : kLanes)) merge(warp);
    }

    // Runs store(nth, match) for each that was found, and gives their count.
    template <typename Store> NS_DEVICE int finish(Warp warp, Store store) {
        if (queued_ > 0) merge(warp);
        int count = k_ - missing_;
        warp.each([&](int lane) {
            if (lane < count) store(lane, low_[lane]);
            if (kLanes + lane < count) store(kLanes + lane, high_[lane]);
        });
        return count;
    }

  private:
    // Takes a warp's worth from the end of the queue.
    NS_DEVICE void merge(Warp warp) {
        int taken = queued_ < kLanes ? queued_ : kLanes;
        queued_ -= taken;
        missing_ = missing_ > taken ? missing_ - taken : 0;
        Matches fresh;
        warp.meet();
        warp.each([&](int lane) {
            fresh[lane] = lane < taken ? queue_[queued_ + lane] : Match<Key>::none();
        });
        sort_lanes(warp, fresh);
        if (k_ > kLanes) {
            keep_smaller(warp, fresh, high_);
            high_ = keep_smaller(warp, low_, fresh);
            merge_lanes(warp, high_);
        } else {
            keep_smaller(warp, low_, fresh);
        }
        if (missing_ == 0) bound_ = warp.of_lane(k_ > kLanes ? high_ : low_, (k_ - 1) % kLanes);
    }

    // Of two sorted lists, leaves the smaller half in `kept`, sorted. The larger half that it gives
    // needs merge_lanes to be sorted.
    NS_DEVICE static Matches keep_smaller(Warp warp, Matches &kept, Matches other) {
        other = warp.swapped(other, kLanes - 1);
        warp.each([&](int lane) {
            Match<Key> a = kept[lane], b = other[lane];
            kept[lane] = b < a ? b : a;
            other[lane] = b < a ? a : b;
        });
        merge_lanes(warp, kept);
        return other;
    }

    Match<Key> *queue_;
    int k_, missing_, queued_ = 0;
    Match<Key> floor_, bound_;
    Matches low_, high_;
};

// Runs store(nth, match) for the first `k` matches before `bound`, and gives their count.
// search(best) must offer `best` every match that is before best.bound().
template <typename Key, typename Search, typename Store>
NS_DEVICE int64_t take_best(Warp warp, MatchQueue<Key> &queue, int64_t k, Match<Key> bound,
                            Search search, Store store) {
    Match<Key> floor{0, 0};
    int64_t done = 0;
    while (done < k) {
        int wanted = static_cast<int>(ns_min(k - done, kMatchesPerSearch));
        BestMatches<Key> best(warp, queue, wanted, floor, bound);
        search(best);
        int found = best.finish(warp, [&](int nth, Match<Key> match) { store(done + nth, match); });
        done += found;
        if (found < wanted) break;
        floor = {best.bound().id + 1, best.bound().key};
    }
    return done;
}

} // namespace NS_NAMESPACE
