/* Large blocks of memory, on huge pages that are used again. Any thread may call, and no PyTorch is
 * needed, so ThreadSanitizer can watch.
 *
 * Page faults are half the cost of a large result, and several times that on a virtual machine that
 * hands free pages back to its host. The system may take the idle pages whenever it needs them. */
#pragma once

#include "nagsample.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NS_HUGE_PAGE ((size_t)2 << 20)

/* Returns NULL if the system is out of memory. */
void *nagsample_take_block(size_t bytes);
void nagsample_give_block(void *data);

/* Frees the idle blocks and returns their size in bytes. It is for tests and benchmarks. */
NS_EXPORT size_t nagsample_empty_pool(void);

#ifdef __cplusplus
}
#endif
