/* The CPU's kernels; nagsample.h has their contracts. */
#ifndef NS_CPU_KERNELS_H
#define NS_CPU_KERNELS_H

#include "nagsample.h"

#define NS_DECLARE(name) ns_##name##_fn ns_cpu_##name;
NS_KERNELS(NS_DECLARE)
#undef NS_DECLARE

#endif
