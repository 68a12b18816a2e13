// Checks of arguments that need no look at the data.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

#include "nagsample.h"

namespace nagsample {

// No memory holds more, and arithmetic on counts up to this cannot overflow.
constexpr int64_t kLargestCount = int64_t{1} << 48;

inline std::string type_name(at::ScalarType type) {
    // Python's names for the types whose C++ names differ by more than case.
    switch (type) {
    case at::kByte: return "uint8";
    case at::kChar: return "int8";
    case at::kShort: return "int16";
    case at::kInt: return "int32";
    case at::kLong: return "int64";
    case at::kHalf: return "float16";
    case at::kFloat: return "float32";
    case at::kDouble: return "float64";
    default: break;
    }
    std::string name = c10::toString(type);
    for (char &letter : name) letter = static_cast<char>(std::tolower(letter));
    return name;
}

inline ns_type kernel_type(at::ScalarType type, const char *name) {
    switch (type) {
    case at::kBool: return NS_BOOL;
    case at::kByte: return NS_U8;
    case at::kChar: return NS_I8;
    case at::kUInt16: return NS_U16;
    case at::kShort: return NS_I16;
    case at::kUInt32: return NS_U32;
    case at::kInt: return NS_I32;
    case at::kLong: return NS_I64;
    case at::kHalf: return NS_F16;
    case at::kBFloat16: return NS_BF16;
    case at::kFloat: return NS_F32;
    case at::kDouble: return NS_F64;
    default: TORCH_CHECK_TYPE(false, name, " must hold real numbers, not ", type_name(type));
    }
}

inline bool holds_integers(const at::Tensor &tensor) {
    return at::isIntegralType(tensor.scalar_type(), /*includeBool=*/false);
}

inline void check_dense(const at::Tensor &tensor, const char *name) {
    TORCH_CHECK_TYPE(tensor.defined(), name, " must be a tensor, not None");
    TORCH_CHECK_TYPE(tensor.layout() == at::kStrided && !tensor.is_nested() &&
                         !tensor.is_quantized(),
                     name, " must be a dense tensor, not a sparse, nested or quantized one");
}

inline at::Device device_of(const at::Tensor &tensor, const char *name) {
    check_dense(tensor, name);
    return tensor.device();
}

inline void check_dimensions(const at::Tensor &tensor, const char *name, int64_t dimensions) {
    check_dense(tensor, name);
    TORCH_CHECK_VALUE(tensor.dim() == dimensions, name, " must be ", dimensions,
                      "-D, but has the shape ", tensor.sizes());
}

inline void check_has_rows(const at::Tensor &tensor, const char *name) {
    check_dense(tensor, name);
    TORCH_CHECK_VALUE(tensor.dim() > 0, name, " must have rows, but is 0-D");
}

inline int64_t row_length(const at::Tensor &tensor) {
    return c10::multiply_integers(tensor.sizes().slice(1));
}

inline void check_length(ns_ints values, int64_t expected, const char *other) {
    TORCH_CHECK_VALUE(!values.data || values.count == expected, values.name, " has length ",
                      values.count, ", but ", other, " has length ", expected);
}

inline void check_reductions(at::TensorList values, const std::vector<std::string> &reductions) {
    TORCH_CHECK_VALUE(values.size() == reductions.size(), "there are ", values.size(),
                      " values, but ", reductions.size(), " reductions");
}

inline void check_not_negative(int64_t value, const char *name) {
    TORCH_CHECK_VALUE(value >= 0, name, " must not be negative, but is ", value);
}

// For a count that sizes a result.
inline int64_t checked_count(int64_t value, const char *name) {
    check_not_negative(value, name);
    TORCH_CHECK_VALUE(value <= kLargestCount, name, " is ", value, ", which no memory can hold");
    return value;
}

inline int64_t count_or_infer(std::optional<int64_t> value, const char *name) {
    return value ? checked_count(*value, name) : int64_t{NS_INFER};
}

inline at::Tensor as_int64(const at::Tensor &tensor, const char *name) {
    check_dense(tensor, name);
    if (tensor.scalar_type() == at::kLong) return tensor;
    TORCH_CHECK_TYPE(holds_integers(tensor), name, " must hold integers, not ",
                     type_name(tensor.scalar_type()));
    at::Tensor wide = tensor.to(at::kLong);
    if (tensor.scalar_type() == at::kUInt64 && tensor.numel() > 0) {
        auto least = wide.min().item<int64_t>();
        TORCH_CHECK_VALUE(least >= 0, name, " holds ", static_cast<uint64_t>(least),
                          ", which does not fit int64");
    }
    return wide;
}

// Half types widen exactly to float32; integers take float64.
inline at::Tensor as_coordinates(const at::Tensor &pos, const char *name = "pos") {
    check_has_rows(pos, name);
    at::ScalarType type = pos.scalar_type();
    bool is_half = type == at::kHalf || type == at::kBFloat16;
    TORCH_CHECK_TYPE(is_half || type == at::kFloat || type == at::kDouble || holds_integers(pos),
                     name, " must hold floats or integers, not ", type_name(type));
    TORCH_CHECK_VALUE(row_length(pos) > 0, name, " must have a column, but has the shape ",
                      pos.sizes());
    if (type == at::kFloat || type == at::kDouble) return pos;
    return pos.to(is_half ? at::kFloat : at::kDouble);
}

// Reads a size or a bound, which is one value or one for each axis, into CPU memory as int64 or
// float64.
inline at::Tensor per_axis(const at::Tensor &values, const char *name, const at::Tensor &pos,
                           bool as_integers) {
    check_dense(values, name);
    int64_t axes = row_length(pos);
    TORCH_CHECK_VALUE(values.is_cpu() || values.device() == pos.device(), name, " is on ",
                      values.device(), ", but pos is on ", pos.device());
    TORCH_CHECK_TYPE(values.is_floating_point() || holds_integers(values), name,
                     " must hold floats or integers, not ", type_name(values.scalar_type()));
    TORCH_CHECK_VALUE(values.numel() == 1 || values.numel() == axes, name, " has ", values.numel(),
                      " values, but pos has ", axes, " axes");
    at::ScalarType type = as_integers ? at::kLong : at::kDouble;
    bool is_ready = values.is_cpu() && values.scalar_type() == type;
    return (is_ready ? values : values.to(at::kCPU, type)).contiguous();
}

// The position of `value` among `options`, which are in the order of the enum.
template <typename Enum>
Enum choose(c10::string_view value, const char *name, std::initializer_list<const char *> options) {
    int position = 0;
    for (const char *option : options) {
        if (value == option) return static_cast<Enum>(position);
        position++;
    }
    TORCH_CHECK_VALUE(false, name, " must be one of '", c10::Join("', '", options), "', not '",
                      value, "'");
}

} // namespace nagsample
