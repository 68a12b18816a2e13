#include "cpu/primitives/lanes.h"

#ifdef __x86_64__
#define DIGIT(mask, lane)                                                                          \
    (((mask) >> (lane) & 1U) * (lane) << 4 * __builtin_popcount((mask) & ((1U << (lane)) - 1)))
#define ONE(m)                                                                                     \
    (DIGIT(m, 1) | DIGIT(m, 2) | DIGIT(m, 3) | DIGIT(m, 4) | DIGIT(m, 5) | DIGIT(m, 6) |           \
     DIGIT(m, 7))
#define FOUR(m) ONE(m), ONE((m) + 1), ONE((m) + 2), ONE((m) + 3)
#define SIXTEEN(m) FOUR(m), FOUR((m) + 4), FOUR((m) + 8), FOUR((m) + 12)
#define SIXTY_FOUR(m) SIXTEEN(m), SIXTEEN((m) + 16), SIXTEEN((m) + 32), SIXTEEN((m) + 48)

const uint32_t ns_lanes_of_mask[] = {SIXTY_FOUR(0), SIXTY_FOUR(64), SIXTY_FOUR(128),
                                     SIXTY_FOUR(192)};
#endif
