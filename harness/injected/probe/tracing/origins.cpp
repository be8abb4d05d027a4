#include "harness/injected/probe/tracing/origins.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/injected/probe/block_sizes.hpp"
#include "harness/injected/probe/series_file.hpp"
#include "harness/injected/probe/tracing/mapped_file.hpp"
#include "harness/injected/probe/tracing/native_stack.hpp"
#include "harness/injected/probe/tracing/operators.hpp"

namespace membisect::probe {
namespace {

constexpr Origin most_origins = 1 << origin_bits;
constexpr std::size_t role_count = block_role_names.size();

struct Description {
  Site site;
  LibraryPlace library;
  Operators operators;
  TensorType tensor;
  NativeStack stack;
};

struct Tally {
  std::array<std::atomic<std::int64_t>, role_count> bytes;
  std::array<std::atomic<std::int64_t>, role_count> blocks;
  std::int64_t marked_bytes;
  std::int64_t marked_blocks;
  std::atomic<std::int64_t> largest_block;
  const char* holder;
};

template <typename Numbers>
std::int64_t sum_of(const Numbers& numbers) {
  std::int64_t sum = 0;
  for (const auto& number : numbers) sum += number;
  return sum;
}

struct Origins {
  std::array<Description, most_origins - most_sites> descriptions;
  std::array<Tally, most_origins> tallies;
  std::array<char, 4 << 20> texts;
};

// Mapped on first use, so that only a diagnostic run has it.
std::atomic<Origins*> all;
SpinLock adding;  // guards the next three
std::atomic<Origin> origin_count{most_sites};
std::size_t text_used = 0;
BlockSizes texts_by_hash;
BlockSizes origins_by_hash;
BlockSizes module_names;

Origins& origins() {
  if (all == nullptr) {
    const long start = syscall(SYS_mmap, nullptr, sizeof(Origins), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    Origins* none = nullptr;
    all.compare_exchange_strong(none,
                                reinterpret_cast<Origins*>(start));  // NOLINT(performance-no-int-to-ptr)
  }
  return *all;
}

class Hash {
 public:
  void add(std::uint64_t word) {
    value_ = (value_ ^ word) * 0x9E3779B97F4A7C15;
    value_ ^= value_ >> 29;
  }
  void add(const void* address) { add(reinterpret_cast<std::uintptr_t>(address)); }
  void add_text(const char* text) {
    for (; *text != '\0'; ++text) add(static_cast<std::uint64_t>(*text));
  }
  [[nodiscard]] const void* key() const {
    return reinterpret_cast<const void*>(value_ | 16);  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  std::uint64_t value_ = 1;
};

/// The original may go with its code object.
const char* kept_copy(const char* text) {
  Hash hash;
  hash.add_text(text);
  auto& texts = origins().texts;
  if (const std::size_t known = texts_by_hash.find(hash.key())) return &texts[known - 1];
  const std::size_t size = strlen(text) + 1;
  if (size > texts.size() - text_used) return "";
  texts_by_hash.put(hash.key(), text_used + 1);
  text_used += size;
  return static_cast<const char*>(memcpy(&texts[text_used - size], text, size));
}

Origin origin_like(Description description) {
  // Ever new shapes and stacks must leave room for new lines.
  if (origin_count > most_origins - most_sites / 4) description.tensor = {}, description.stack = {};
  auto& [site, library, operators, tensor, stack] = description;
  Hash hash;
  for (const std::uint64_t word :
       std::array<std::uint64_t, 5>{site, static_cast<std::uint64_t>(library.line), tensor.dtype,
                                    tensor.dimensions, operators.is_in_backward})
    hash.add(word);
  hash.add(library.path), hash.add(library.module);
  hash.add_text(operators.inner), hash.add_text(operators.outer);
  for (std::size_t at = 0; at < tensor.dimensions; ++at)
    hash.add(static_cast<std::uint64_t>(tensor.sizes[at]));
  for (std::size_t at = 0; at < stack.size() && stack[at] != nullptr; ++at) hash.add(stack[at]);
  if (const std::size_t known = origins_by_hash.find(hash.key())) return static_cast<Origin>(known);
  adding.lock();
  Origin origin = site;
  if (origin_count < most_origins) {
    for (const char** text : {&library.path, &library.function, &operators.inner, &operators.outer})
      *text = kept_copy(*text);
    origins().descriptions[origin_count - most_sites] = description;
    origin = origin_count++;
    origins_by_hash.put(hash.key(), origin);
  }
  adding.unlock();
  return origin;
}

Description description_of(Origin origin) {
  return origin < most_sites ? Description{origin} : origins().descriptions[origin - most_sites];
}

template <typename Visit>
void for_each_origin(Visit visit) {
  for (Origin origin = 0; origin < site_count(); ++origin) visit(origin, origins().tallies[origin]);
  for (Origin origin = most_sites; origin < origin_count; ++origin) visit(origin, origins().tallies[origin]);
}

void write_source_line(const LibraryPlace& place, std::span<char> text) {
  const MappedFile file(place.path);
  const char* start = file.begin();
  for (std::int64_t line = 1; line < place.line && start != file.end();) line += *start++ == '\n' ? 1 : 0;
  start = std::find_if(start, file.end(), [](char byte) { return byte != ' ' && byte != '\t'; });
  const auto size = static_cast<std::size_t>(std::find(start, file.end(), '\n') - start);
  std::copy_n(start, std::min(size, text.size() - 1), text.begin());
}

void record_origin(Origin origin, const Tally& tally, bool with_native_stack) {
  const auto [site, library, operators, tensor, stack] = description_of(origin);
  std::array<char, 200> shape{};
  int used = tensor.is_tensor ? snprintf(shape.data(), shape.size(), "[") : 0;
  for (std::size_t at = 0; at < tensor.dimensions; ++at)
    used += snprintf(&shape[used], shape.size() - used, "%ld ", tensor.sizes[at]);
  std::array<char, 200> code{};
  write_source_line(library, code);
  std::array<char, 900> frames{};
  if (with_native_stack) write_native_stack(stack, frames);
  const std::size_t module = library.module == nullptr ? 0 : module_names.find(library.module);
  record("block-origin",
         {place_of(site).line, library.line, tensor.dtype - 1, operators.is_in_backward ? 1 : 0,
          tally.marked_bytes, tally.marked_blocks},
         {shape.data(), operators.inner, operators.outer,
          module == 0 ? "" : reinterpret_cast<const char*>(module),  // NOLINT(performance-no-int-to-ptr)
          tally.holder == nullptr ? "" : tally.holder, place_of(site).path, library.path, library.function,
          code.data(), frames.data()});
}

void record_blocks(const Tally& tally) {
  for (std::size_t role = 0; role < role_count; ++role) {
    if (tally.blocks[role] > 0)
      record("blocks", {static_cast<std::int64_t>(role), tally.bytes[role], tally.blocks[role]});
  }
}

}  // namespace

Origin current_origin(std::size_t block_size, bool with_native_stack) {
  const TensorType tensor = tensor_in(block_size);
  return origin_like({current_site(), current_library_place(), current_operators(), tensor,
                      with_native_stack && !tensor.is_tensor ? current_native_stack() : NativeStack{}});
}

Origin moved_to(Site site, Origin origin) {
  Description description = description_of(origin);
  description.site = site;
  return origin_like(description);
}

Site site_of(Origin origin) {
  return origin < most_sites ? origin : origins().descriptions[origin - most_sites].site;
}

bool is_tensor_of_forward_pass(Origin origin) {
  const Description description = description_of(origin);
  return description.tensor.is_tensor && !description.operators.is_in_backward;
}

void count_block(Origin origin, BlockRole role, std::int64_t bytes) {
  Tally& tally = origins().tallies[origin];
  tally.bytes[static_cast<std::size_t>(role)] += bytes;
  tally.blocks[static_cast<std::size_t>(role)] += bytes < 0 ? -1 : 1;
  if (bytes > tally.largest_block) tally.largest_block = bytes;
}

void mark_origins() {
  for_each_origin([](Origin /*origin*/, Tally& tally) {
    tally.marked_bytes = sum_of(tally.bytes);
    tally.marked_blocks = sum_of(tally.blocks);
  });
}

bool needs_holder(Origin origin) { return origins().tallies[origin].holder == nullptr; }

void name_holder(Origin origin, const char* holder) { origins().tallies[origin].holder = strdup(holder); }

void name_module(const void* code, const char* name) {
  module_names.put(code, reinterpret_cast<std::size_t>(strdup(name)));
}

void record_origins(std::int64_t bytes, bool is_peak, bool has_roles) {
  record("census", {has_roles ? 1 : 0});
  constexpr int most_samples = 64;
  int samples = 0;
  Tally rest{};
  for_each_origin([&](Origin origin, const Tally& tally) {
    const std::int64_t live = sum_of(tally.bytes);
    // What was made and freed before a peak shows that the other side's tensor is not new.
    const std::int64_t weight =
        is_peak ? std::max<std::int64_t>(live, tally.largest_block) : std::abs(live - tally.marked_bytes);
    // Of a leak of small blocks, only the first few have a stack.
    const bool is_sample = !is_peak && description_of(origin).stack[0] != nullptr &&
                           sum_of(tally.blocks) - tally.marked_blocks >= 3 && samples++ < most_samples;
    if (weight > bytes / 5000 || is_sample) {
      record_origin(origin, tally, is_sample || (is_peak ? live : live - tally.marked_bytes) > bytes / 50);
      return record_blocks(tally);
    }
    for (std::size_t role = 0; role < role_count; ++role)
      rest.bytes[role] += tally.bytes[role], rest.blocks[role] += tally.blocks[role];
  });
  if (!is_peak) return;
  record_origin(no_site, rest, false);
  record_blocks(rest);
}

void restart_origins_after_fork() {
  adding.unlock();
  for (BlockSizes* known : {&texts_by_hash, &origins_by_hash, &module_names}) known->unlock_after_fork();
}

}  // namespace membisect::probe
