#include "ops/library.h"

#include <ATen/CPUGeneratorImpl.h>

// The value of torch.empty((), dtype=torch.long).random_(), without three calls of operators.
uint64_t nagsample::seed_or_draw(std::optional<int64_t> seed) {
    if (seed) return static_cast<uint64_t>(*seed);
    auto *generator = at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>();
    std::lock_guard<std::mutex> lock(generator->mutex_);
    return generator->random64() & INT64_MAX;
}

TORCH_LIBRARY(nagsample, library) {
    nagsample::define_voxel_operators(library);
    nagsample::define_group_operators(library);
    nagsample::define_sample_operators(library);
    nagsample::define_neighbors_operators(library);
    nagsample::define_geometry_operators(library);
    nagsample::define_memory_operators(library);
    nagsample::define_graph_operators(library);
    nagsample::define_select_operators(library);
}
