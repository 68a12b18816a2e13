#include "ops/call.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <dlfcn.h>

#include <algorithm>

#include "ops/checks.h"
#include "ops/hooks.h"
#include "ops/pool.h"

ns_hooks nagsample_hooks;
ns_simulated_threads nagsample_simulated_threads;

// Set by the package, as torch.ops prints a C++ warning where Python's filters cannot see it. It
// returns false if a filter makes the warning an error.
extern "C" {
NS_EXPORT bool (*nagsample_warn_in_python)(const char *message);
}

namespace nagsample {
namespace {

constexpr int64_t kGrain = 16384;

// Null means failure to a kernel, so empty arrays point here.
void *non_null(const void *data) {
    static max_align_t nothing;
    return data ? const_cast<void *>(data) : &nothing;
}

void run_on_torch_threads(int threads, bool (*work)(void *, int), void *job) {
    at::parallel_for(0, threads, 1, [&](int64_t begin, int64_t end) {
        StandardArithmetic arithmetic;
        if (nagsample_hooks.measure) {
            nagsample_hooks.threads_seen |= int64_t{1} << (at::get_thread_num() % 63);
        }
        for (int64_t thread = begin; thread < end; thread++) {
            while (work(job, static_cast<int>(thread))) continue;
        }
    });
}

// Looked up at run time, so that one binding serves builds of torch with and without CUDA headers.
void *current_cuda_stream(at::Device device) {
    using Getter = int32_t (*)(int32_t, void **);
    static const auto get = [] {
        void *library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
        void *symbol = library ? dlsym(library, "aoti_torch_get_current_cuda_stream") : nullptr;
        TORCH_CHECK(symbol, "torch_nagsample cannot find the CUDA stream of this build of torch");
        return reinterpret_cast<Getter>(symbol);
    }();
    void *stream = nullptr;
    TORCH_CHECK(get(device.index(), &stream) == 0, "cannot get the current stream of ", device);
    return stream;
}

// Asks the driver, which every CUDA runtime in the process shares. If the query fails, either this
// stream is not being captured, or the launch will fail too and report the cause.
bool is_being_captured(void *stream) {
    using Query = int (*)(void *, int *);
    static const auto query = [] {
        void *library = dlopen("libcuda.so.1", RTLD_LAZY);
        return reinterpret_cast<Query>(library ? dlsym(library, "cuStreamIsCapturing") : nullptr);
    }();
    int status = 0;
    return query && query(stream, &status) == 0 && status != 0;
}

const ns_backend *backend_for(at::Device device) {
    if (!device.is_cuda()) {
        return nagsample_hooks.cpu_backend ? nagsample_hooks.cpu_backend : ns_cpu_backend();
    }
    TORCH_CHECK(ns_cuda_backend(),
                "torch_nagsample was built without CUDA. Put the CUDA toolkit's nvcc on PATH and "
                "install it again with NAGSAMPLE_CUDA=1, or move the tensors to the CPU");
    return ns_cuda_backend();
}

void count_allocation() {
    TORCH_CHECK_WITH(OutOfMemoryError,
                     !nagsample_hooks.measure ||
                         ++nagsample_hooks.allocations != nagsample_hooks.failing_allocation,
                     "a test made this allocation fail");
}

c10::DataPtr scratch_on_device(size_t bytes, at::Device device) {
    auto *owner =
        new Tensor(at::empty({static_cast<int64_t>(bytes)}, at::dtype(at::kByte).device(device)));
    return {owner->data_ptr(), owner, [](void *held) { delete static_cast<Tensor *>(held); },
            device};
}

} // namespace

Call::Call(const char *lead, at::Device home, Capture capture)
    : ns_context{}, lead_(lead), home_(home), place_(home.is_cuda() ? home : at::kCPU),
      backend_(backend_for(place_)) {
    static const bool has_avx2 = ns_cpu_has_avx2();
    ns_context::scratch = [](ns_context *self, int64_t count, size_t item_bytes) {
        return static_cast<Call *>(self)->make_scratch(count, item_bytes);
    };
    ns_context::result = [](ns_context *self, ns_result *made, int64_t rows) {
        return static_cast<Call *>(self)->make_result(made, rows);
    };
    release = [](ns_context *self, void *data) { static_cast<Call *>(self)->free_scratch(data); };
    parallel_for = run_on_torch_threads;
    threads = at::in_parallel_region() ? 1 : at::get_num_threads();
    if (nagsample_simulated_threads.parallel_for) {
        parallel_for = nagsample_simulated_threads.parallel_for;
        threads = nagsample_simulated_threads.count;
    }
    grain = nagsample_hooks.grain ? nagsample_hooks.grain : kGrain;
    avx2 = has_avx2 && !nagsample_hooks.portable;
    if (place_.is_cuda()) {
        // An allocation starts CUDA if need be, and settles which device a bare "cuda" means.
        if (!place_.has_index()) home_ = place_ = at::empty({0}, place_).device();
        guard_.reset_device(place_);
        device = static_cast<unsigned char>(place_.index());
        stream = current_cuda_stream(place_);
    }
    is_captured_ = nagsample_hooks.capturing || (place_.is_cuda() && is_being_captured(stream));
    TORCH_CHECK(
        !is_captured_ || capture == Capture::kAllowed,
        "this operator of torch_nagsample cannot be captured in a CUDA graph, as it waits "
        "for the device to check its input or to size its result; call it outside the capture");
}

// The value of torch.empty((), dtype=torch.long).random_(), without three calls of operators.
uint64_t Call::seed(std::optional<int64_t> given) const {
    if (given) return static_cast<uint64_t>(*given);
    TORCH_CHECK(
        !is_captured_,
        "this operator of torch_nagsample cannot be captured in a CUDA graph without a seed, "
        "as every replay would repeat one draw; call it outside the capture");
    auto *generator = at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>();
    std::lock_guard<std::mutex> lock(generator->mutex_);
    return generator->random64() & INT64_MAX;
}

Tensor Call::reachable(const Tensor &tensor, const char *name) {
    check_dense(tensor, name);
    TORCH_CHECK_VALUE(tensor.device() == home_, name, " is on ", tensor.device(), ", but ", lead_,
                      " is on ", home_);
    return home_ == place_ ? tensor : tensor.to(place_);
}

const void *Call::hold(const Tensor &tensor) {
    return non_null(inputs_.emplace_back(tensor).const_data_ptr());
}

const void *Call::packed(const Tensor &tensor, const char *name) {
    return hold(reachable(tensor, name).contiguous());
}

ns_ints Call::ints(const Tensor &tensor, const char *name) {
    check_dimensions(tensor, name, 1);
    const void *data = packed(as_int64(tensor, name), name);
    return {static_cast<const int64_t *>(data), tensor.size(0), name};
}

ns_ints Call::ints(const OptionalTensor &tensor, const char *name) {
    return tensor ? ints(*tensor, name) : ns_ints{nullptr, 0, name};
}

ns_ints Call::seeds(const Tensor &tensor, const char *name) {
    check_dense(tensor, name);
    return ints(tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor, name);
}

ns_edges Call::edges(const Tensor &edge_index, const char *name) {
    check_dense(edge_index, name);
    TORCH_CHECK_VALUE(edge_index.dim() == 2 && edge_index.size(0) == 2, name,
                      " must have the shape [2, edges], not ", edge_index.sizes());
    Tensor wide = as_int64(edge_index, name);
    // Each of the two rows must be contiguous, but they need not be adjacent.
    wide = reachable(wide, name);
    if (wide.stride(1) != 1) wide = wide.contiguous();
    const auto *source = static_cast<const int64_t *>(hold(wide));
    int64_t count = wide.size(1);
    return {{source, count, "edge_index[0]"},
            {source + (count ? wide.stride(0) : 0), count, "edge_index[1]"}};
}

ns_matrix Call::matrix(const Tensor &tensor, const char *name) {
    check_has_rows(tensor, name);
    ns_type type = kernel_type(tensor.scalar_type(), name);
    return {packed(tensor, name), type, tensor.size(0), row_length(tensor)};
}

ns_result *Call::result(at::IntArrayRef shape, at::ScalarType type) {
    ns_result &made = results_.emplace_front();
    made.type = type;
    made.shape.assign(shape.begin(), shape.end());
    made.row_dim = std::find(shape.begin(), shape.end(), kRows) - shape.begin();
    return &made;
}

ns_result *Call::result_like(const Tensor &tensor, at::ScalarType type) {
    ns_result *made = result(tensor.sizes(), type);
    made->row_dim = 0;
    return made;
}

Tensor Call::take(ns_result *made) {
    if (!made->tensor.defined()) {
        made->shape[made->row_dim] = 0;
        made->tensor = at::empty(made->shape, at::dtype(made->type).device(place_));
    }
    return home_ == place_ ? made->tensor : made->tensor.to(home_);
}

// Exceptions must not unwind through C, so they wait until the kernel has returned.
void *Call::make_scratch(int64_t count, size_t item_bytes) noexcept try {
    count_allocation();
    size_t bytes = at::detail::computeStorageNbytesContiguous(count, item_bytes);
    scratch_.push_back(
        {place_.is_cpu() ? scratch_on_cpu(bytes) : scratch_on_device(bytes, place_), bytes});
    if (nagsample_hooks.measure) {
        int64_t total = 0;
        for (const Scratch &held : scratch_) total += static_cast<int64_t>(held.bytes);
        nagsample_hooks.peak_scratch = std::max(nagsample_hooks.peak_scratch, total);
    }
    return non_null(scratch_.back().memory.get());
} catch (...) {
    allocation_failure_ = std::current_exception();
    return nullptr;
}

void *Call::make_result(ns_result *made, int64_t rows) noexcept try {
    made->shape[made->row_dim] = rows;
    count_allocation();
    made->tensor = place_.is_cpu() ? empty_on_cpu(made->shape, made->type)
                                   : at::empty(made->shape, at::dtype(made->type).device(place_));
    return non_null(made->tensor.data_ptr());
} catch (...) {
    allocation_failure_ = std::current_exception();
    return nullptr;
}

void Call::free_scratch(void *data) noexcept {
    auto found = std::find_if(scratch_.begin(), scratch_.end(),
                              [&](const Scratch &held) { return held.memory.get() == data; });
    if (found != scratch_.end()) scratch_.erase(found);
}

void Call::finish(ns_status status) {
    scratch_.clear();
    if (allocation_failure_) std::rethrow_exception(allocation_failure_);
    TORCH_CHECK_INDEX(status != NS_BAD_INDEX, error);
    TORCH_CHECK_VALUE(status != NS_BAD_VALUE, error);
    TORCH_CHECK_WITH(OutOfMemoryError, status != NS_NO_MEMORY, error);
    TORCH_CHECK(status == NS_OK, error);
    if (!warning[0]) return;
    if (!nagsample_warn_in_python) {
        TORCH_WARN(warning);
        return;
    }
    TORCH_CHECK_VALUE(nagsample_warn_in_python(warning), warning);
}

} // namespace nagsample
