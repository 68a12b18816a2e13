// torch_nagsample._C: what was built, and what needs Python's C interface. It needs no torch, so it
// answers when the binding cannot.
#include <pybind11/pybind11.h>

#include "nagsample.h"

namespace py = pybind11;

namespace {

int raise_saved(void *saved) {
    std::unique_ptr<py::error_already_set>(static_cast<py::error_already_set *>(saved))->restore();
    return -1;
}

// Gives false where a filter makes the warning an error. Any other exception, such as that of a
// Ctrl-C, cannot pass through the operator, so Python raises it once the operator has returned.
bool warn(const char *message) {
    py::gil_scoped_acquire lock;
    if (PyErr_WarnEx(PyExc_UserWarning, message, 4) == 0) return true;
    auto error = std::make_unique<py::error_already_set>();
    if (error->matches(PyExc_UserWarning)) return false;
    // Signals reach only the main thread, and so do pending calls.
    if (!error->matches(PyExc_Exception) && Py_AddPendingCall(raise_saved, error.get()) == 0) {
        error.release();
    } else {
        error->discard_as_unraisable(message);
    }
    return true;
}

} // namespace

PYBIND11_MODULE(_C, module) {
    module.def("warning_handler", [] { return reinterpret_cast<uintptr_t>(&warn); });
    module.def("version", [] { return NS_VERSION; });
    module.def("vector_instructions", [] { return ns_cpu_has_avx2() ? "AVX2" : "none"; });
    module.def("cuda_architectures", [] { return pybind11::str(NS_CUDA_TARGETS).attr("split")(); });
}
