// Runs the real Device against a scripted CUDA runtime, which the linker's --wrap puts in place.
// Prints the status, the runtime's last error afterwards, and the message.
#include <cstdlib>
#include <string>

#include "cuda/primitives/device.cu"

namespace {

std::string failing_call;
cudaError_t last_error = cudaSuccess;

cudaError_t answer(const char *call) {
    return failing_call == call ? last_error = cudaErrorIllegalAddress : cudaSuccess;
}

void work(nagsample_cuda::Device &device) {
    nagsample_cuda::Span<int64_t> values = device.zeros<int64_t>(4);
    device.for_each_team<nagsample_cuda::Warp>(
        values.size, [=] __device__(nagsample_cuda::Warp, nagsample_cuda::Nothing, int64_t i) {
            values[i] = i;
        });
    device.read(values);
    device.finish();
}

} // namespace

// The callers' arguments go unread.
extern "C" {
cudaError_t __wrap_cudaSetDevice() { return answer("cudaSetDevice"); }
cudaError_t __wrap_cudaMemsetAsync() { return answer("cudaMemsetAsync"); }
cudaError_t __wrap_cudaLaunchKernel() { return answer("cudaLaunchKernel"); }
cudaError_t __wrap_cudaMemcpyAsync() { return answer("cudaMemcpyAsync"); }
cudaError_t __wrap_cudaStreamSynchronize() { return answer("cudaStreamSynchronize"); }
cudaError_t __wrap_cudaPeekAtLastError() { return last_error; }
cudaError_t __wrap_cudaGetLastError() {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}
}

// The argument is the call that fails, or else "foreign": another library has left an error behind.
int main(int, char **arguments) {
    failing_call = arguments[1];
    if (failing_call == "foreign") last_error = cudaErrorInvalidValue;
    ns_context context{};
    context.scratch = [](ns_context *, int64_t count, size_t bytes) {
        return calloc(count, bytes);
    };
    context.release = [](ns_context *, void *data) { free(data); };
    ns_status status = NS_OK;
    try {
        nagsample_cuda::Device device(&context);
        work(device);
    } catch (const nagsample_cuda::Failure &failure) {
        status = failure.status;
    }
    printf("%s %s %s\n", status == NS_OK ? "ok" : "failed", cudaGetErrorName(last_error),
           context.error);
}
