// Measuring from one point to the tree's points and boxes.
#pragma once

#include "common/search.h"
#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {

// A point and its key, which is usually the bits of its squared distance. The lower id wins a tie.
template <typename Key> struct alignas(8) Match {
    uint32_t id;
    Key key;

    // It comes after every real match.
    NS_DEVICE static Match none() { return {UINT32_MAX, ~Key{0}}; }
    // It comes after just the matches whose key is at most `limit`.
    NS_DEVICE static Match beyond(int64_t limit) { return {UINT32_MAX, static_cast<Key>(limit)}; }

    NS_DEVICE bool exists() const { return id != UINT32_MAX; }
    NS_DEVICE bool operator<(Match other) const {
        if constexpr (sizeof(Key) == 4) {
            return (uint64_t{key} << 32 | id) < (uint64_t{other.key} << 32 | other.id);
        } else {
            return key < other.key || (key == other.key && id < other.id);
        }
    }
};

template <typename Key, int kSize>
NS_DEVICE Match<Key> least_match(Team<kSize> team, PerThread<Match<Key>, kSize> matches) {
    if constexpr (sizeof(Key) == 4) {
        uint64_t word = team.least(
            [&](int rank) { return uint64_t{matches[rank].key} << 32 | matches[rank].id; });
        return {static_cast<uint32_t>(word), static_cast<Key>(word >> 32)};
    } else {
        Key key = team.least([&](int rank) { return matches[rank].key; });
        return {team.least([&](int rank) {
                    return matches[rank].key == key ? matches[rank].id : UINT32_MAX;
                }),
                key};
    }
}

// The point that distances are measured from. With a `kAxes` above 0, the count of axes is known to
// the compiler and the point stays in registers.
template <typename Float, int kAxes> class Probe {
  public:
    using Key = std::conditional_t<sizeof(Float) == 8, uint64_t, uint32_t>;

    Probe() = default;
    NS_DEVICE Probe(Span<const char> points, int64_t axes, int64_t id) {
        axes = kAxes ? kAxes : axes;
        row_ = points.as<const Float>().sub(id * axes, axes).data;
        for (int axis = 0; axis != kAxes; axis++) held_[axis] = row_[axis];
    }

    NS_DEVICE Key to_point(const ns_tree &tree, int64_t position) const {
        ns_tree known = with_known_shape(tree);
        return static_cast<Key>(ns_key_of_point(&known, kAxes ? held_ : row_, position));
    }
    NS_DEVICE Key to_box(const ns_tree &tree, int64_t slot) const {
        ns_tree known = with_known_shape(tree);
        int64_t key;
        ns_measure_boxes(&known, kAxes ? held_ : row_, 1, slot, 1, &key);
        return static_cast<Key>(key);
    }

  private:
    NS_DEVICE static ns_tree with_known_shape(const ns_tree &tree) {
        ns_tree known{};
        known.axes = kAxes ? kAxes : tree.axes;
        known.is_double = sizeof(Float) == 8;
        known.coordinates = tree.coordinates;
        known.boxes = tree.boxes;
        return known;
    }

    const Float *row_;
    Float held_[kAxes ? kAxes : 1];
};

// Calls body(probe) on the host, with an empty probe of the type that suits the tree.
template <typename Body> void with_probe_for(const ns_tree &tree, Body body) {
    if (tree.is_double) return body(Probe<double, 0>{});
    if (tree.axes == 3) return body(Probe<float, 3>{});
    body(Probe<float, 0>{});
}

} // namespace NS_NAMESPACE
