// torch_nagsample._C: what was built. It needs no torch, so it answers when the binding cannot.
#include <pybind11/pybind11.h>

#include "nagsample.h"

PYBIND11_MODULE(_C, module) {
    module.def("version", [] { return NS_VERSION; });
    module.def("vector_instructions", [] { return ns_cpu_has_avx2() ? "AVX2" : "none"; });
    module.def("cuda_architectures", [] { return pybind11::str(NS_CUDA_TARGETS).attr("split")(); });
}
