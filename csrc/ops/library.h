// Registration. Each family keeps its schemas beside its functions.
#pragma once

#include <torch/library.h>

#include <vector>

namespace nagsample {

void define_voxel_operators(torch::Library &library);
void define_group_operators(torch::Library &library);
void define_sample_operators(torch::Library &library);
void define_neighbors_operators(torch::Library &library);
void define_geometry_operators(torch::Library &library);
void define_shape_operators(torch::Library &library);
void define_partition_operators(torch::Library &library);
void define_memory_operators(torch::Library &library);
void define_graph_operators(torch::Library &library);
void define_select_operators(torch::Library &library);

template <typename Tag, typename = void> constexpr bool kHasUnsafeTag = false;
template <typename Tag>
constexpr bool kHasUnsafeTag<Tag, std::void_t<decltype(Tag::cudagraph_unsafe)>> = true;

// With the tag that keeps torch.compile from capturing an operator in a CUDA graph, in the versions
// of torch that have one.
template <at::Tag... kOthers, typename Tag = at::Tag> const std::vector<Tag> &uncapturable_tags() {
    static const std::vector<Tag> tags = [] {
        std::vector<Tag> all{Tag::pt2_compliant_tag, kOthers...};
        if constexpr (kHasUnsafeTag<Tag>) all.push_back(Tag::cudagraph_unsafe);
        return all;
    }();
    return tags;
}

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
    library.def(schema, uncapturable_tags());
    implement(library, torch::schema(schema).name(), function);
}

// For an operator whose Call has Capture::kAllowed, and which draws no seed.
template <typename Function>
void define_capturable(torch::Library &library, const char *schema, Function function) {
    library.def(schema, {at::Tag::pt2_compliant_tag});
    implement(library, torch::schema(schema).name(), function);
}

// TorchScript merges and folds equal calls of an operator unless it has both of these marks.
template <typename Function>
void define_random(torch::Library &library, const char *schema, Function function) {
    library.def(torch::schema(schema, c10::AliasAnalysisKind::CONSERVATIVE),
                uncapturable_tags<at::Tag::nondeterministic_seeded>());
    implement(library, torch::schema(schema).name(), function);
}

} // namespace nagsample
