/* Checking the partition's input, and choosing its fixed point from the ranges found. */
#ifndef NS_CPU_PARTITION_INPUT_CHECKS_H
#define NS_CPU_PARTITION_INPUT_CHECKS_H

#include "common/partition.h"

ns_status ns_check_partition(ns_context *context, ns_partition_inputs in, ns_energy *energy);

#endif
