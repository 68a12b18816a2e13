/* Attention in float32. */
typedef float real;
#define FOR_REAL(name) name##_float

#include "cpu/attention/backward.h"
#include "cpu/attention/forward.h"
