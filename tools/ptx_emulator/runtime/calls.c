// Calls from device code. The arguments point to the result, if there is one, and to the
// parameters.
#include "runtime.h"

void call_function(Function *function, void **arguments) {
    u32 local_bytes = thread->local_bytes;
    function(arguments);
    thread->local_bytes = local_bytes;
}

void device_assert(void **arguments) {
    fault("assertion failed: %s, at %s:%u", *(char **)arguments[0], *(char **)arguments[1],
          *(u32 *)arguments[2]);
}

void device_printf(void **arguments) {
    const char *format = *(char **)arguments[1];
    u64 next = *(u64 *)arguments[2]; // The values, each aligned to its size.
    while (*format) {
        if (*format != '%' || *++format == '%') {
            fputc(*format++, stderr);
            continue;
        }
        char field[32];
        int length = strcspn(format, "cdiouxXpeEfFgGaAs") + 1;
        char kind = format[length - 1];
        if (!kind) break;
        snprintf(field, sizeof field, "%%%.*s", length, format);
        format += length;
        u64 bytes = strchr("cdiouxX", kind) && !strpbrk(field, "lz") ? 4 : 8;
        next = (next + bytes - 1) & -bytes;
        if (strchr("eEfFgGaA", kind)) {
            fprintf(stderr, field, *(double *)next);
        } else {
            fprintf(stderr, field, bytes == 4 ? *(u32 *)next : *(u64 *)next);
        }
        next += bytes;
    }
    *(u32 *)arguments[0] = 0;
}
