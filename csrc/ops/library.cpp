#include "ops/library.h"

#include <ATen/ops/empty.h>

uint64_t nagsample::seed_or_draw(std::optional<int64_t> seed) {
    return static_cast<uint64_t>(seed ? *seed : at::empty({}, at::kLong).random_().item<int64_t>());
}

TORCH_LIBRARY(nagsample, library) {
    nagsample::define_voxel_operators(library);
    nagsample::define_group_operators(library);
    nagsample::define_sample_operators(library);
    nagsample::define_neighborhood_operators(library);
    nagsample::define_graph_operators(library);
    nagsample::define_select_operators(library);
}
