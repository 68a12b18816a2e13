// Runs a saved sampler with no Python, and prints the nodes that it keeps on each level.
//
//     sample LIBRARY sampler.pt scene.pt SEED
//
// LIBRARY is what torch_nagsample.library_path() gives. save_sampler.py writes the other files.
#include <ATen/Context.h>
#include <dlfcn.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <fstream>
#include <iostream>
#include <iterator>

namespace {

// A pickle has untyped lists and dicts, and the sampler wants typed ones.
c10::List<c10::Dict<std::string, at::Tensor>> read_scene(const char *path) {
    std::ifstream file(path, std::ios::binary);
    TORCH_CHECK(file, "cannot open ", path);
    c10::IValue scene = torch::jit::pickle_load({std::istreambuf_iterator<char>(file), {}});
    c10::List<c10::Dict<std::string, at::Tensor>> levels;
    for (const c10::IValue &level : scene.toListRef()) {
        c10::Dict<std::string, at::Tensor> tensors;
        for (const auto &entry : level.toGenericDict()) {
            tensors.insert(entry.key().toStringRef(), entry.value().toTensor());
        }
        levels.push_back(tensors);
    }
    return levels;
}

} // namespace

int main(int argc, char **argv) try {
    TORCH_CHECK(argc == 5, "usage: sample LIBRARY sampler.pt scene.pt SEED");
    // Loading the library registers its operators.
    TORCH_CHECK(dlopen(argv[1], RTLD_NOW), dlerror());
    torch::jit::Module sampler = torch::jit::load(argv[2]);
    at::manual_seed(std::stoull(argv[4]));
    c10::IValue batch = sampler.forward({read_scene(argv[3])});
    for (const c10::IValue &level : batch.toListRef()) {
        at::Tensor nodes = level.toGenericDict().at("node_id").toTensor();
        std::cout << "nodes:";
        for (int64_t i = 0; i < nodes.size(0); i++) std::cout << ' ' << nodes[i].item<int64_t>();
        std::cout << '\n';
    }
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
