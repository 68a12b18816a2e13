// One call of a kernel: its back end, its inputs as plain arrays, its memory and its errors.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <cfenv>
#include <exception>
#include <forward_list>
#include <optional>
#include <vector>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "nagsample.h"

struct ns_result {
    at::ScalarType type;
    at::DimVector shape;
    size_t row_dim;
    at::Tensor tensor;
};

namespace nagsample {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Tensors = std::vector<Tensor>;
using TensorPair = std::tuple<Tensor, Tensor>;

// Stands in a result's shape for the length that the kernel chooses.
constexpr int64_t kRows = -1;

// Loading a library built with -ffast-math makes a thread flush tiny floats to zero, as does
// torch.set_flush_denormal. Results must not depend on that.
class StandardArithmetic {
#ifdef __x86_64__
    // Only the SSE control register matters here, and it is far cheaper to set than fesetenv.
  public:
    StandardArithmetic() { _mm_setcsr(_MM_MASK_MASK | (before_ & _MM_EXCEPT_MASK)); }
    ~StandardArithmetic() { _mm_setcsr(before_); }

  private:
    unsigned before_ = _mm_getcsr();
#else
  public:
    StandardArithmetic() {
        fegetenv(&before_);
        fesetenv(FE_DFL_ENV);
    }
    ~StandardArithmetic() { fesetenv(&before_); }

  private:
    fenv_t before_;
#endif
};

// A CUDA graph can hold an operator only if it never waits for the device or copies from the host.
enum class Capture { kRefused, kAllowed };

// For an operator that waits only to check its indices.
inline Capture capture_if(bool trusted) { return trusted ? Capture::kAllowed : Capture::kRefused; }

class Call : private ns_context {
  public:
    // All tensors must be on `home`, the device of the argument named `lead`.
    Call(const char *lead, at::Device home, Capture capture = Capture::kRefused);
    Call(const Call &) = delete;
    Call &operator=(const Call &) = delete;

    // The given seed, or a draw from PyTorch's default CPU generator.
    uint64_t seed(std::optional<int64_t> given) const;
    // See ns_context::trusted.
    void trust(bool is_trusted) { trusted = is_trusted; }

    // Checks the tensor's device, and copies it to the CPU if that device has no kernels.
    Tensor reachable(const Tensor &tensor, const char *name);
    // Keeps a reachable tensor alive for the call, and returns its data, which is never null.
    const void *hold(const Tensor &tensor);

    // These check an argument and return it as a kernel reads it. `name` is for error messages.
    const void *packed(const Tensor &tensor, const char *name);
    ns_ints ints(const Tensor &tensor, const char *name);
    ns_ints ints(const OptionalTensor &tensor, const char *name);
    // One node, or a list of them.
    ns_ints seeds(const Tensor &tensor, const char *name);
    ns_edges edges(const Tensor &edge_index, const char *name);
    // A row for each index of the first dimension.
    ns_matrix matrix(const Tensor &tensor, const char *name);

    // Declares a result. The kernel allocates it, once it knows the length marked kRows.
    ns_result *result(at::IntArrayRef shape = {kRows}, at::ScalarType type = at::kLong);
    // Declares a result whose rows have the shape of those of `tensor`.
    ns_result *result_like(const Tensor &tensor, at::ScalarType type);
    // Returns a result after the kernel has run. One that it did not allocate has no rows.
    Tensor take(ns_result *result);

    // Whether the back end has a kernel. Only those of NS_FUSED_KERNELS can be missing.
    template <typename Kernel> bool offers(Kernel ns_backend::*kernel) const {
        return backend_->*kernel != nullptr;
    }

    // Runs a kernel, and raises its error or warning.
    template <typename Kernel, typename... Arguments>
    void run(Kernel ns_backend::*kernel, Arguments... arguments) {
        finish((backend_->*kernel)(this, arguments...));
    }

  private:
    struct Scratch {
        c10::DataPtr memory;
        size_t bytes;
    };

    void *make_scratch(int64_t count, size_t item_bytes) noexcept;
    void *make_result(ns_result *result, int64_t rows) noexcept;
    void free_scratch(void *data) noexcept;
    void finish(ns_status status);

    StandardArithmetic arithmetic_;
    const char *lead_;
    at::Device home_, place_; // Where the caller's tensors are, and where the kernel runs.
    c10::OptionalDeviceGuard guard_;
    const ns_backend *backend_;
    bool is_captured_ = false;
    c10::SmallVector<Tensor, 8> inputs_;
    c10::SmallVector<Scratch, 8> scratch_;
    std::forward_list<ns_result> results_;
    std::exception_ptr allocation_failure_;
};

} // namespace nagsample
