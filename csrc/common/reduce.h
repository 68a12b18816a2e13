/* How the members of a group are reduced to one value, for both back ends. */
#ifndef NS_COMMON_REDUCE_H
#define NS_COMMON_REDUCE_H

#include "common/number.h"

/* A float sum starts from 0 and adds up to this many members in ascending order. A larger group is
 * cut into runs of this length, and the runs' sums are added by the same rule. */
enum { NS_SUM_RUN = 256 };

NS_INLINE ns_type ns_reduced_type(ns_type type, ns_reduction reduction) {
    return reduction == NS_SUM && !ns_is_float(type) ? NS_I64 : type;
}

NS_INLINE void ns_store_float_total(void *out, ns_type type, int64_t i, ns_reduction reduction,
                                    double total, int64_t members) {
    ns_store_float(out, type, i, reduction == NS_MEAN ? total / (double)ns_max(members, 1) : total);
}

/* Whether a sum of `rows` integers of this type can leave int64. Narrower types than these would
 * need more rows than any memory holds. */
NS_INLINE bool ns_sum_may_overflow(ns_type type, int64_t rows) {
    return type == NS_I64 || ((type == NS_I32 || type == NS_U32) && rows > INT32_MAX);
}

NS_INLINE bool ns_fits_int64(__int128 total) { return total == (int64_t)total; }

/* Stores an integer sum or mean. The total has 128 bits, so that the mean of large int64 values,
 * such as times, is exact. The caller reports a sum that does not fit. */
NS_INLINE void ns_store_integer_total(void *out, ns_type type, int64_t i, ns_reduction reduction,
                                      __int128 total, int64_t members) {
    int64_t value = (int64_t)total;
    if (reduction == NS_MEAN && members > 1) {
        value = value == total ? value / members : (int64_t)(total / members);
        value -= (__int128)value * members > total;
    }
    ns_store_integer(out, ns_reduced_type(type, reduction), i, value);
}

/* Both min and max keep the member with the largest of these keys, which no order of comparing can
 * change: NaN beats all, and -0 is below +0. */
NS_INLINE uint64_t ns_extreme_key(const void *src, ns_type type, int64_t i,
                                  ns_reduction reduction) {
    uint64_t flip = reduction == NS_MIN ? UINT64_MAX : 0;
    if (!ns_is_float(type)) return ns_key_of_integer(ns_load_integer(src, type, i)) ^ flip;
    double value = ns_load_float(src, type, i);
    return value != value ? UINT64_MAX : ns_key_of_float(value) ^ flip;
}

NS_INLINE void ns_store_extreme(void *out, ns_type type, int64_t i, ns_reduction reduction,
                                uint64_t key, int64_t members) {
    if (reduction == NS_MIN) key = ~key;
    if (members == 0) {
        ns_store_integer(out, type, i, 0);
    } else if (ns_is_float(type)) {
        ns_store_float(out, type, i, ns_float_of_key(key));
    } else {
        ns_store_integer(out, type, i, ns_integer_of_key(key));
    }
}

/* The bin that counts a label, or -1 for none. */
NS_INLINE int64_t ns_bin_of(int64_t label, int64_t bins, ns_stray_labels strays) {
    if (ns_within(label, bins)) return label;
    return strays == NS_STRAY_LAST ? bins - 1 : -1;
}

/* Stores a row of src scaled to length 1, or the row of `fallback` if its length is 0. */
NS_INLINE void ns_store_unit_row(void *out, ns_matrix src, const void *fallback, int64_t row) {
    int64_t begin = row * src.columns, end = begin + src.columns;
    double squares = 0;
    for (int64_t i = begin; i < end; i++) {
        double value = ns_load_float(src.data, src.type, i);
        squares += value * value;
    }
    double length = sqrt(squares);
    for (int64_t i = begin; i < end; i++) {
        double value = length == 0 ? ns_load_float(fallback, src.type, i)
                                   : ns_load_float(src.data, src.type, i) / length;
        ns_store_float(out, src.type, i, value);
    }
}

/* Whether a member's value is its group's minimum or maximum. A NaN is always both. */
NS_INLINE bool ns_holds_extreme(double value, double extreme) {
    return (value == extreme) | (value != value);
}

#endif
