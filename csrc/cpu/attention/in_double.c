/* Attention in float64. */
typedef double real;
#define FOR_REAL(name) name##_double

#include "cpu/attention/backward.h"
#include "cpu/attention/forward.h"
