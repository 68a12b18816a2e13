// Stops the process at a fault of a kernel, and says where it was.
#include "runtime.h"

#include <signal.h>
#include <stdarg.h>

char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status);

char *demangled(const char *name) {
    char *text = __cxa_demangle(name, NULL, NULL, NULL);
    return text ? text : strdup(name);
}

void fault(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fprintf(stderr, "\nPTX emulator: ");
    vfprintf(stderr, format, values);
    va_end(values);
    if (kernel) fprintf(stderr, "\n  in %s", demangled(kernel->name));
    if (thread) {
        fprintf(stderr, "\n  block (%u, %u, %u), thread (%u, %u, %u)", block_index.x, block_index.y,
                block_index.z, thread->index.x, thread->index.y, thread->index.z);
    }
    fprintf(stderr, "\n");
    fflush(NULL);
    abort();
}

static struct sigaction earlier_handler;

// The scheduler reports it, as a signal's stack is too small to demangle CUB's names on. Outside a
// kernel, the access is repeated with the earlier handler in place.
static void on_bad_access(int number) {
    if (thread) {
        thread->state = CRASHED;
        thread_yield();
    }
    sigaction(SIGSEGV, &earlier_handler, NULL);
}

__attribute__((constructor)) static void watch_accesses(void) {
    struct sigaction action = {.sa_handler = on_bad_access, .sa_flags = SA_ONSTACK};
    sigaction(SIGSEGV, &action, &earlier_handler);
}
