/* Undoing the rounding of a file's coordinates to float32. */
#ifndef NS_COMMON_EXACT_POSITIONS_H
#define NS_COMMON_EXACT_POSITIONS_H

#include <float.h>

#include "common/geometry.h"

/* An item's grid: for each of 3 axes an offset, then for each a step, then for each an origin. */
enum { NS_GRID_NUMBERS = 9 };

/* The nearest coordinate of the grid, unless the point has moved by more than float32 rounds. */
NS_INLINE double ns_exact_coordinate(float stored, const double *grid, int64_t axis) {
    double rough = stored + grid[axis], step = grid[3 + axis], origin = grid[6 + axis];
    double exact = rint((rough - origin) / step) * step + origin;
    float rounding = fabsf(stored) * FLT_EPSILON + 1e-8F;
    return fabs(exact - rough) <= rounding ? exact : rough;
}

#endif
