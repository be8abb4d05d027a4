#include "harness/inspect/snapshot/snapshot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <sstream>
#include <unordered_map>

#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect::snapshot {
namespace {

using Ref = Pickle::Ref;
using Type = Pickle::Type;

constexpr std::size_t most_keys = 256;
constexpr std::size_t longest_text = 2000;
constexpr std::int64_t most_devices = 128;
// So that no sum of sizes and addresses can overflow.
constexpr std::int64_t highest_figure = std::int64_t{1} << 60;

/// The texts that mean something. They are the first of a snapshot's texts, the actions in Entry's order.
// clang-format off
enum class Word : std::uint8_t {
  alloc, free_completed, segment_alloc, segment_free, segment_map, segment_unmap, oom,
  free, active_allocated, inactive, small, start, empty,
  segments, device_traces, allocator_settings, external_annotations, cuda_conf, conf, max_split_size,
  device, address, total_size, stream, segment_type, segment_pool_id, is_expandable, blocks,
  size, requested_size, state, frames, history, real_size,
  action, addr, time_us, device_free, filename, name, line, stage
};
constexpr std::array spellings{
  "alloc", "free_completed", "segment_alloc", "segment_free", "segment_map", "segment_unmap", "oom",
  "free", "active_allocated", "inactive", "small", "START", "",
  "segments", "device_traces", "allocator_settings", "external_annotations", "PYTORCH_CUDA_ALLOC_CONF",
  "PYTORCH_ALLOC_CONF", "max_split_size",
  "device", "address", "total_size", "stream", "segment_type", "segment_pool_id", "is_expandable", "blocks",
  "size", "requested_size", "state", "frames", "history", "real_size",
  "action", "addr", "time_us", "device_free", "filename", "name", "line", "stage"
};
// clang-format on
static_assert(spellings.size() == static_cast<std::size_t>(Word::stage) + 1);

constexpr std::uint32_t id_of(Word word) { return static_cast<std::uint32_t>(word); }

/// A dict's values by their keys. One that is absent is None.
struct Record {
  const char* what;
  std::array<Ref, spellings.size()> values{};

  Ref operator[](Word key) const { return values[id_of(key)]; }
};

[[noreturn]] void refuse_layout(std::string_view why) {
  throw Refused(
      fmt::format("is not a memory snapshot that this membisect knows: {}. Write one with "
                  "torch.cuda.memory._dump_snapshot()",
                  why));
}

[[noreturn]] void refuse_field(const Record& record, Word key) {
  refuse_layout(fmt::format("{} has no valid '{}'", record.what, spellings.at(id_of(key))));
}

class Extractor {
 public:
  explicit Extractor(const Pickle& pickle)
      : pickle_(pickle), known_(pickle.size()), records_left_(pickle.size()) {
    for (const char* spelling : spellings) intern(spelling);
    snapshot_.stacks.emplace_back();
  }

  Snapshot run() {
    Record top{"it"};
    if (pickle_.type(pickle_.root()) == Type::list) {
      top.values[id_of(Word::segments)] = pickle_.root();
    } else {
      top = record(pickle_.root(), "it");
    }
    if (top[Word::segments] == Pickle::none) refuse_field(top, Word::segments);
    for (const Ref segment : list(top, Word::segments)) add_segment(record(segment, "a segment"));
    int device = 0;
    for (const Ref trace : list(top, Word::device_traces)) {
      if (pickle_.type(trace) != Type::list || device == most_devices) refuse_field(top, Word::device_traces);
      if (!pickle_.items(trace).empty()) add_trace(snapshot_.devices[device], pickle_.items(trace));
      ++device;
    }
    for (const Ref annotation : list(top, Word::external_annotations))
      add_annotation(record(annotation, "an annotation"));
    if (top[Word::allocator_settings] != Pickle::none)
      add_settings(record(top[Word::allocator_settings], "'allocator_settings'"));
    return std::move(snapshot_);
  }

 private:
  static constexpr std::uint32_t dropped = UINT32_MAX - 1;

  /// What `make` gives for a value, which is worked out once however often the pickle repeats it.
  template <typename Make>
  std::uint32_t once(Ref value, const Make& make) {
    if (known_[value] == 0) [[unlikely]]
      work_out(value, make);
    return known_[value] - 1;
  }

  /// Apart, so that the usual case is small enough to be inlined.
  template <typename Make>
  [[gnu::noinline]] void work_out(Ref value, const Make& make) {
    known_[value] = make() + 1;
  }

  std::uint32_t intern(std::string_view text) {
    const auto [found, is_new] = text_ids_.try_emplace(text, snapshot_.texts.size());
    if (is_new) snapshot_.texts.emplace_back(text);
    return found->second;
  }

  std::uint32_t text_id(Ref value) {
    if (pickle_.type(value) != Type::text) return id_of(Word::empty);
    return once(value, [&] { return intern(any_text(value)); });
  }

  Record record(Ref value, const char* what) {
    if (pickle_.type(value) != Type::dict) refuse_layout(fmt::format("{} is not a dict", what));
    const auto items = pickle_.items(value);
    if (items.size() > 2 * most_keys) refuse_layout(fmt::format("{} has over {} keys", what, most_keys));
    // Else a small file could stand for billions of blocks.
    if (records_left_-- == 0) refuse_layout("it repeats the same blocks or events over and over");
    Record fields{what};
    for (std::size_t at = 0; at < items.size(); at += 2) {
      if (const auto key = text_id(items[at]); key < fields.values.size()) fields.values[key] = items[at + 1];
    }
    return fields;
  }

  [[nodiscard]] std::span<const Ref> list(const Record& fields, Word key) const {
    if (fields[key] == Pickle::none) return {};
    if (pickle_.type(fields[key]) != Type::list) refuse_field(fields, key);
    return pickle_.items(fields[key]);
  }

  [[nodiscard]] std::int64_t any_integer(Ref value) const {
    return pickle_.type(value) == Type::integer ? pickle_.integer(value) : 0;
  }

  [[nodiscard]] std::int64_t figure(const Record& fields, Word key,
                                    std::optional<std::int64_t> usual = {}) const {
    if (fields[key] == Pickle::none && usual) return *usual;
    const std::int64_t number = any_integer(fields[key]);
    if (pickle_.type(fields[key]) != Type::integer || number < 0 || number > highest_figure)
      refuse_field(fields, key);
    return number;
  }

  Bytes size(const Record& fields, Word key) {
    const Bytes bytes = figure(fields, key);
    if (bytes > highest_figure - all_sizes_) refuse_field(fields, key);
    all_sizes_ += bytes;
    return bytes;
  }

  [[nodiscard]] std::string_view any_text(Ref value) const {
    return pickle_.type(value) == Type::text ? pickle_.text(value).substr(0, longest_text) : "";
  }

  std::uint32_t frame_id(Ref value) {
    if (pickle_.type(value) != Type::dict) refuse_layout("a frame is not a dict");
    return once(value, [&] {
      const Record fields = record(value, "a frame");
      const std::string_view file = any_text(fields[Word::filename]);
      const std::string_view function = any_text(fields[Word::name]);
      const std::int64_t line = any_integer(fields[Word::line]);
      const bool is_python = line > 0 && (file.ends_with(".py") || file.starts_with('<'));
      if (!is_python &&
          !(function.starts_with("torch::autograd::generated::") && contains(function, "::apply(")))
        return dropped;
      const Frame frame{text_id(fields[Word::filename]), text_id(fields[Word::name]), is_python ? line : 0};
      const auto [found, is_new] = frame_ids_.try_emplace(frame, snapshot_.frames.size());
      if (is_new) snapshot_.frames.push_back(frame);
      return found->second;
    });
  }

  StackId stack_id(const Record& fields) {
    const auto frames = list(fields, Word::frames);
    if (frames.empty()) return 0;
    return once(fields[Word::frames], [&]() -> StackId {
      kept_.resize(frames.size());
      std::size_t count = 0;
      for (const Ref frame : frames) {
        const std::uint32_t id = kept_[count] = frame_id(frame);
        count += id == dropped ? 0 : 1;
      }
      kept_.resize(count);
      if (kept_.empty()) return 0;
      const auto bytes_of = [](const std::vector<std::uint32_t>& ids) {
        return std::string_view(reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof ids[0]);
      };
      if (const auto found = stack_ids_.find(bytes_of(kept_)); found != stack_ids_.end())
        return found->second;
      snapshot_.stacks.push_back(kept_);
      return stack_ids_[bytes_of(snapshot_.stacks.back())] = snapshot_.stacks.size() - 1;
    });
  }

  Block block_at(Address address, const Record& fields) {
    Block block{address, size(fields, Word::size)};
    if (pickle_.type(fields[Word::state]) != Type::text) refuse_field(fields, Word::state);
    const auto state = text_id(fields[Word::state]);
    if (state == id_of(Word::inactive)) return block;
    block.state =
        state == id_of(Word::active_allocated) ? Block::State::allocated : Block::State::awaiting_free;
    const auto history = list(fields, Word::history);
    const Record origin = history.empty() ? fields : record(history[0], "a block's history");
    block.requested = figure(fields, Word::requested_size, figure(origin, Word::real_size, block.size));
    if (block.requested > block.size) refuse_field(fields, Word::requested_size);
    block.stack = stack_id(origin);
    return block;
  }

  void add_segment(const Record& fields) {
    Segment segment{.address = figure(fields, Word::address),
                    .size = size(fields, Word::total_size),
                    .pool = {any_integer(fields[Word::stream])},
                    .is_small = text_id(fields[Word::segment_type]) == id_of(Word::small),
                    .is_expandable = any_integer(fields[Word::is_expandable]) != 0};
    if (const auto owner = list(fields, Word::segment_pool_id); owner.size() == 2)
      segment.pool.owner = {any_integer(owner[0]), any_integer(owner[1])};
    Address next = segment.address;
    for (const Ref block : list(fields, Word::blocks)) {
      segment.blocks.push_back(block_at(next, record(block, "a block")));
      next += segment.blocks.back().size;
    }
    if (next != segment.address + segment.size) refuse_layout("a segment's blocks do not add up to its size");
    const std::int64_t device = figure(fields, Word::device, 0);
    if (device >= most_devices) refuse_field(fields, Word::device);
    snapshot_.devices[static_cast<int>(device)].segments.push_back(std::move(segment));
  }

  void add_trace(Device& device, std::span<const Ref> events) {
    std::map<std::uint32_t, std::int64_t> counts;
    device.trace.reserve(events.size());
    for (const Ref event : events) {
      const Record fields = record(event, "an event");
      if (pickle_.type(fields[Word::action]) != Type::text) refuse_field(fields, Word::action);
      auto action = text_id(fields[Word::action]);
      ++counts[action];
      // A block cannot be reused until its free is complete, so the request for it is left out.
      if (action == id_of(Word::free)) action = id_of(Word::free_completed);
      if (action > id_of(Word::oom)) continue;
      Entry entry{.action = static_cast<Entry::Action>(action),
                  .stream = any_integer(fields[Word::stream]),
                  .time = any_integer(fields[Word::time_us])};
      const bool is_oom = entry.action == Entry::Action::oom;
      entry.address = is_oom ? figure(fields, Word::device_free, -1) : figure(fields, Word::addr);
      entry.size = is_oom ? figure(fields, Word::size) : size(fields, Word::size);
      if (is_oom || entry.action == Entry::Action::alloc) entry.stack = stack_id(fields);
      device.trace.push_back(entry);
    }
    for (const auto& [action, count] : counts)
      device.event_counts.emplace_back(snapshot_.texts[action], count);
  }

  void add_annotation(const Record& fields) {
    const auto name = text_id(fields[Word::name]);
    if (text_id(fields[Word::stage]) != id_of(Word::start) ||
        !snapshot_.texts[name].starts_with("Optimizer.step#"))
      return;
    if (optimizer_.value_or(name) != name) return;
    optimizer_ = name;
    snapshot_.optimizer_steps.push_back(any_integer(fields[Word::time_us]));
  }

  void add_settings(const Record& fields) {
    const auto text = text_id(fields[fields[Word::conf] == Pickle::none ? Word::cuda_conf : Word::conf]);
    snapshot_.allocator_settings = snapshot_.texts[text];
    if (const Bytes most = any_integer(fields[Word::max_split_size]); most > 0 && most < highest_figure)
      snapshot_.max_split_size = most;
  }

  const Pickle& pickle_;
  Snapshot snapshot_;
  std::vector<std::uint32_t> known_;  // for each value: 0, or one more than its id as a text, frame or stack
  std::size_t records_left_;
  Bytes all_sizes_ = 0;
  std::unordered_map<std::string_view, std::uint32_t> text_ids_;
  std::map<Frame, std::uint32_t> frame_ids_;
  std::unordered_map<std::string_view, StackId> stack_ids_;
  std::vector<std::uint32_t> kept_;
  std::optional<std::uint32_t> optimizer_;  // the first, where there are several
};

}  // namespace

Snapshot parse_snapshot(std::string_view bytes) {
  std::stringbuf source{std::string(bytes)};
  return Extractor(Pickle(source, bytes.size())).run();
}

Snapshot read_snapshot(const std::filesystem::path& path) {
  const auto refusal = [&](const std::string& why) { return UsageError(path.string() + " " + why); };
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw refusal("cannot be read: " + error.message());
  std::filebuf source;
  if (source.open(path, std::ios::in | std::ios::binary) == nullptr)
    throw refusal(std::string("cannot be read: ") + std::strerror(errno));
  try {
    return Extractor(Pickle(source, size)).run();
  } catch (const Refused& refused) {
    throw refusal(refused.what());
  }
}

}  // namespace membisect::snapshot
