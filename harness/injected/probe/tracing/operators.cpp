// Operators are announced by at::RecordFunction, as they are to PyTorch's profiler. A tensor's sizes and type
// are the arguments of the functions that allocate its storage. Neither needs the layout of a tensor, which
// changes between releases.

#include "harness/injected/probe/tracing/operators.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "harness/injected/probe/cuda/callers_library.hpp"

namespace membisect::probe {

/// c10::IntArrayRef.
struct __attribute__((visibility("default"))) Sizes {
  const std::int64_t* data;
  std::size_t count;
};

/// An at::TensorBase or a std::unique_ptr. With a destructor, it is returned through memory, as they are.
struct __attribute__((visibility("default"))) Owner {
  void* pointer = nullptr;
  ~Owner() {}  // NOLINT(modernize-use-equals-default)
};

namespace {

/// at::RecordFunctionCallback, as it has been since torch 1.12.
struct Callback {
  Owner (*start)(const void* call);
  void (*end)(const void* call, void* context);
  double sampling_probability = 1;
  std::uint64_t scopes = 1;  // RecordScope::FUNCTION alone, whose calls nest
  std::array<std::uint64_t, 4> further_needs{};
};

struct OpenOperator {
  const void* call;
  const char* name;
};

struct OperatorThread {
  std::array<OpenOperator, 16> open;
  std::size_t depth;
  std::array<const void*, 4> backward_nodes;
  std::size_t backward_depth;
  TensorType next;
  std::size_t next_bytes;  // 0 while no tensor is expected
  bool is_making;
  std::array<std::uint8_t, 17> empty_dtypes;  // by item size, of tensors that are made empty and then resized
};

constinit thread_local OperatorThread operators{};
const char* (*name_of_call)(const void*) = nullptr;
void (*before_backward_node)() = nullptr;
std::atomic<bool> is_watching{false};

Owner on_start(const void* call) {
  const char* name = name_of_call(call);
  operators.next_bytes = 0;
  if (strncmp(name, "autograd::engine::evaluate_function", 35) == 0) {
    if (operators.backward_depth < operators.backward_nodes.size())
      operators.backward_nodes[operators.backward_depth++] = call;
    before_backward_node();
  } else if (strstr(name, "::") != nullptr && operators.depth < operators.open.size()) {
    if (operators.depth == 0) operators.empty_dtypes = {};
    operators.open[operators.depth++] = {call, name};
  }
  return {};
}

void on_end(const void* call, void* /*context*/) {
  operators.next_bytes = 0;
  operators.is_making = false;  // the allocation may have thrown
  if (operators.depth > 0 && operators.open[operators.depth - 1].call == call) --operators.depth;
  if (operators.backward_depth > 0 && operators.backward_nodes[operators.backward_depth - 1] == call)
    --operators.backward_depth;
}

bool only_allocates(const char* name) {
  return std::ranges::any_of(
      std::array{"aten::empty", "aten::new_empty", "aten::resize_", "aten::zeros", "aten::new_zeros"},
      [&](const char* start) { return strncmp(name, start, strlen(start)) == 0; });
}

void expect(Sizes sizes, std::uint8_t dtype) {
  operators.next = {.dtype = dtype, .is_tensor = sizes.count <= operators.next.sizes.size()};
  if (!operators.next.is_tensor) return;
  operators.next.dimensions = static_cast<std::uint8_t>(sizes.count);
  std::copy_n(sizes.data, sizes.count, operators.next.sizes.begin());
}

/// For as long as a new tensor's storage is being allocated.
class Making {
 public:
  Making(Sizes sizes, std::int8_t scalar_type) {
    if (!is_watching.load(std::memory_order_relaxed)) return;
    // By c10::ScalarType. The later types have one byte.
    constexpr std::array<std::uint8_t, 16> item_sizes{1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2};
    const auto type = static_cast<std::uint8_t>(scalar_type);
    expect(sizes, type + 1);
    operators.is_making = true;
    const std::size_t item_size = type < item_sizes.size() ? item_sizes[type] : 1;
    operators.next_bytes =
        std::accumulate(sizes.data, sizes.data + sizes.count, item_size, std::multiplies{});
    if (operators.next_bytes == 0) operators.empty_dtypes[item_size] = type + 1;
  }
  Making(const Making&) = delete;
  Making& operator=(const Making&) = delete;
  ~Making() {
    operators.is_making = false;
    operators.next_bytes = 0;
  }
};

template <typename Function>
Function real_aten(std::atomic<Function>& known, const void* caller, const char* symbol) {
  if (known.load(std::memory_order_relaxed) == nullptr)
    known = meant_by<Function>(caller, symbol, {"libtorch_cpu.so"});
  return known.load(std::memory_order_relaxed);
}

}  // namespace

void watch_operators(void (*on_backward)()) {
  if (is_watching) return;
  void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  std::uint64_t (*add_callback)(Callback) = nullptr;
  if (torch == nullptr || is_watching.exchange(true) ||
      !find_symbol(name_of_call, torch, "_ZNK2at14RecordFunction4nameEv") ||
      !find_symbol(add_callback, torch, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE"))
    return;
  before_backward_node = on_backward;
  add_callback({on_start, on_end});
}

Operators current_operators() {
  if (operators.depth == 0) return {.is_in_backward = operators.backward_depth > 0};
  std::size_t inner = operators.depth - 1;
  while (inner > 0 && only_allocates(operators.open[inner].name)) --inner;
  return {operators.open[inner].name, operators.open[0].name, operators.backward_depth > 0};
}

TensorType tensor_in(std::size_t block_size) {
  // A GPU's allocator does not split off a rest of up to 1 MiB.
  const std::size_t most_padding = operators.next_bytes > 1 << 20 ? 1 << 20 : 512;
  const bool fits = operators.next_bytes > 0 && block_size >= operators.next_bytes &&
                    block_size - operators.next_bytes <= most_padding + 512;
  return fits ? operators.next : TensorType{};
}

#define MEMBISECT_EXPORT_CPP __attribute__((visibility("default")))

// The memory format is a c10::optional before torch 2.2, which changes the symbol's name and nothing else.
#define MEMBISECT_EMPTY_HOOK(name, optional)                                                              \
  MEMBISECT_EXPORT_CPP Owner name(Sizes, void*, std::uint64_t, std::int8_t,                               \
                                  std::uintptr_t) __asm__(EMPTY_SYMBOL(optional));                        \
  Owner name(Sizes sizes, void* allocator, std::uint64_t keys, std::int8_t type, std::uintptr_t format) { \
    static std::atomic<decltype(&(name))> real;                                                           \
    const Making making(sizes, type);                                                                     \
    return real_aten(real, __builtin_return_address(0), EMPTY_SYMBOL(optional))(sizes, allocator, keys,   \
                                                                                type, format);            \
  }
#define EMPTY_SYMBOL(optional)                                                               \
  "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_" \
  "10ScalarTypeE" optional
#define STRIDED_SYMBOL                                                                                  \
  "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_" \
  "10ScalarTypeE"
#define BYTES_SYMBOL "_ZN2at6detail30computeStorageNbytesContiguousEN3c108ArrayRefIlEEmm"

MEMBISECT_EMPTY_HOOK(empty_generic, "St8optionalINS1_12MemoryFormatEE")
MEMBISECT_EMPTY_HOOK(older_empty_generic, "NS1_8optionalINS1_12MemoryFormatEEE")

MEMBISECT_EXPORT_CPP Owner empty_strided_generic(Sizes, Sizes, void*, std::uint64_t,
                                                 std::int8_t) __asm__(STRIDED_SYMBOL);
MEMBISECT_EXPORT std::size_t storage_bytes(Sizes, std::size_t, std::size_t) __asm__(BYTES_SYMBOL);

Owner empty_strided_generic(Sizes sizes, Sizes strides, void* allocator, std::uint64_t keys,
                            std::int8_t type) {
  static std::atomic<decltype(&empty_strided_generic)> real;
  const Making making(sizes, type);
  return real_aten(real, __builtin_return_address(0), STRIDED_SYMBOL)(sizes, strides, allocator, keys, type);
}

std::size_t storage_bytes(Sizes sizes, std::size_t item_size, std::size_t offset) {
  static std::atomic<decltype(&storage_bytes)> real;
  const std::size_t bytes =
      real_aten(real, __builtin_return_address(0), BYTES_SYMBOL)(sizes, item_size, offset);
  if (!is_watching.load(std::memory_order_relaxed) || operators.is_making) return bytes;
  expect(sizes, item_size < operators.empty_dtypes.size() ? operators.empty_dtypes[item_size] : 0);
  operators.next_bytes = bytes;
  return bytes;
}

}  // namespace membisect::probe
