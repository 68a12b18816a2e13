// Registration. Each family keeps its schemas beside its functions.
#pragma once

#include <torch/library.h>

#include <optional>

namespace nagsample {

void define_voxel_operators(torch::Library &library);
void define_group_operators(torch::Library &library);
void define_sample_operators(torch::Library &library);
void define_neighbors_operators(torch::Library &library);
void define_geometry_operators(torch::Library &library);
void define_memory_operators(torch::Library &library);
void define_graph_operators(torch::Library &library);
void define_select_operators(torch::Library &library);

// The given seed, or a draw from PyTorch's default CPU generator.
uint64_t seed_or_draw(std::optional<int64_t> seed);

// One function serves every device: Call picks the back end.
template <typename Function>
void implement(torch::Library &library, const std::string &name, Function function) {
    for (auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA,
                     c10::DispatchKey::CompositeExplicitAutograd}) {
        library.impl(name.c_str(), torch::dispatch(key, function));
    }
}

template <typename Function>
void define(torch::Library &library, const char *schema, Function function) {
    library.def(schema, {at::Tag::pt2_compliant_tag});
    implement(library, torch::schema(schema).name(), function);
}

// TorchScript merges and folds equal calls of an operator unless it has both of these marks.
template <typename Function>
void define_random(torch::Library &library, const char *schema, Function function) {
    library.def(torch::schema(schema, c10::AliasAnalysisKind::CONSERVATIVE),
                {at::Tag::pt2_compliant_tag, at::Tag::nondeterministic_seeded});
    implement(library, torch::schema(schema).name(), function);
}

} // namespace nagsample
