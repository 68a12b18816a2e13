/* Summing and storing rows of half types with AVX2 and F16C, whose conversions no compiler makes of
 * a plain loop. Every processor with AVX2 has F16C. A row has at least 8 columns. */
#ifndef NS_CPU_HALF_ROWS_H
#define NS_CPU_HALF_ROWS_H

#include "common/number.h"

#ifdef __x86_64__
/* sums: [columns], the sums of the listed rows in that order. */
void ns_sum_half_rows(const ns_matrix *src, const int64_t *rows, int64_t count, double *sums);

/* ns_store_float for each column. */
void ns_store_half_row(uint16_t *out, ns_type type, const double *values, int64_t columns);
#endif

#endif
