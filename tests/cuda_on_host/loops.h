// The plain twins of Device's loops. The build includes this at the head of every source.
#pragma once

#include <algorithm>

#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {

template <typename T, int kSize> struct PerThread {
    T values[kSize];

    T &operator[](int rank) { return values[rank]; }
    const T &operator[](int rank) const { return values[rank]; }
};

// From the last thread, so that none can rely on those before it.
template <int kThreadCount> struct Team {
    static constexpr int kSize = kThreadCount;

    template <typename Body> void each(Body body) const {
        for (int rank = kSize - 1; rank >= 0; rank--) body(rank);
    }
    template <typename Body> void each_warp(Body body) const {
        for (int number = kSize / kLanes - 1; number >= 0; number--) body(Warp{}, number);
    }
    void meet() const {}

    template <typename Value> auto least(Value value_of) const {
        auto value = ~decltype(value_of(0)){0};
        each([&](int rank) { value = std::min(value, value_of(rank)); });
        return value;
    }
    template <typename Value> int sum(Value value_of) const {
        int total = 0;
        each([&](int rank) { total += value_of(rank); });
        return total;
    }
    template <typename Test, typename Store> int compact(Test test, Store store) const {
        bool passes[kSize];
        int count = sum([&](int rank) { return passes[rank] = test(rank); }), nth = count;
        each([&](int rank) {
            if (passes[rank]) store(rank, --nth);
        });
        return count;
    }

    template <typename Test> uint32_t ballot(Test test) const {
        uint32_t bits = 0;
        each([&](int lane) { bits |= uint32_t{test(lane)} << lane; });
        return bits;
    }
    template <typename T> T of_lane(const PerLane<T> &values, int lane) const {
        return values[lane];
    }
    template <typename T> PerLane<T> swapped(const PerLane<T> &values, int bits) const {
        PerLane<T> others;
        each([&](int lane) { others[lane] = values[lane ^ bits]; });
        return others;
    }
};

template <Join kJoin> struct Totals {
    Span<uint64_t> cells;

    void join(int64_t cell, uint64_t amount) const {
        cells[cell] = kJoin == Join::kSum ? cells[cell] + amount : std::max(cells[cell], amount);
    }
};

template <typename Body> void Device::for_each(int64_t count, Body body) {
    if (count <= 0) return;
    Launch launch(*this, count);
    for (int64_t turn = 0; turn < count; turn++) body(launch.next());
}

// From the last job, so that none can rely on those before it.
template <typename Part, typename Body> void Device::for_each(const Jobs<Part> &jobs, Body body) {
    for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
        for_each(job->count, [&](int64_t i) { body(job->part, i); });
    }
}

template <typename Workers, typename Shared, typename Body>
void Device::for_each_team(int64_t count, Body body) {
    for_each(count, [&](int64_t i) {
        Shared shared;
        memset(&shared, 0xa5, sizeof shared);
        body(Workers{}, shared, i);
    });
}

template <typename Body>
void Device::for_each_with_table(int64_t count, Span<const uint32_t> table, Body body) {
    for_each(count, [&](int64_t i) { body(table, i); });
}

template <typename Part, typename Body>
void Device::for_each_element(const Jobs<Segments<Part>> &jobs, Body body) {
    for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
        Ints pointers = job->part.pointers;
        for_each(pointers.size - 1, [&](int64_t s) {
            for (int64_t at = std::min(pointers[s + 1], job->count) - 1; at >= pointers[s]; at--) {
                body(job->part.part, Element{s, at - pointers[s], at});
            }
        });
    }
}

template <Join kJoin, typename Body>
void Device::accumulate(int64_t count, Span<uint64_t> cells, Body body) {
    for_each(count, [&](int64_t i) { body(Totals<kJoin>{cells}, i); });
}

template <typename Part, typename Value, typename Store>
void Device::scan(const Jobs<Part> &jobs, Value value_of, Store store) {
    for (const Job<Part> &job : jobs) {
        std::vector<uint64_t> sums(job.count + 1);
        for_each(job.count, [&](int64_t i) { sums[i + 1] = value_of(job.part, i); });
        for (int64_t i = 0; i < job.count; i++) sums[i + 1] += sums[i];
        for_each(job.count + 1, [&](int64_t i) { store(job.part, i, sums[i]); });
    }
}

template <typename Part, typename Test, typename Store>
void Device::pack_flags(const Jobs<Part> &jobs, Test test, Store store) {
    for (const Job<Part> &job : jobs) {
        std::vector<FlagWord> words(job.count / 64 + 1);
        for_each(job.count, [&](int64_t i) {
            if (test(job.part, i)) words[i / 64].bits |= uint64_t{1} << (i % 64);
        });
        for (size_t w = 1; w < words.size(); w++) {
            words[w].before = words[w - 1].before + ns_popcount(words[w - 1].bits);
        }
        for_each(job.count / 64 + 1, [&](int64_t w) { store(job.part, w, words[w]); });
    }
}

template <typename Reducer>
void Device::fold_segments(Ints pointers, int64_t columns, int64_t longest, Reducer reducer) {
    for_each((pointers.size - 1) * columns, [&](int64_t cell) {
        int64_t s = cell / columns, column = cell % columns, size = pointers[s + 1] - pointers[s];
        if (size > longest) return;
        typename Reducer::Value total{};
        for (int64_t at = pointers[s]; at < pointers[s + 1]; at++) {
            total = reducer.join(total, reducer.load(at, column));
        }
        reducer.store(s, column, total, size);
    });
}

} // namespace NS_NAMESPACE
