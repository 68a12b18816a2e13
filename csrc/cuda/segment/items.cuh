// Rows that are listed by item, on the device.
#pragma once

#include "common/items.h"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE::segment {

ns_items input_items(Device &device, ns_items given);

// Queues the check of items that are on the device.
void check_items(Report &report, ns_items items);

// Checks each and waits, unless the input is trusted.
void check_items(Device &device, std::initializer_list<ns_items> all);

// All of the rows as one item, in order.
inline ns_items one_item(int64_t rows) { return {nullptr, nullptr, 1, rows, ""}; }

} // namespace NS_NAMESPACE::segment
