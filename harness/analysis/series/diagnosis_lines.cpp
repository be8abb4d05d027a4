#include "harness/analysis/series/diagnosis_lines.hpp"

#include <cxxabi.h>
#include <fmt/format.h>

#include <memory>

#include "model/text.hpp"

namespace membisect {
namespace {

using Shortener = std::function<std::string(const std::string&)>;

Holder holder_in(std::span<const std::string> fields) {
  const auto text = [&](std::size_t at) { return at < fields.size() ? fields[at] : ""; };
  const std::string& kind = fields[2];
  const std::string packages = text(4);
  const auto names = words_in(packages);
  return {kind == "graph" || kind == "pass" ? HolderKind::graph
          : kind == "cycle"                 ? HolderKind::cycle
          : kind == "native"                ? HolderKind::native
                                            : HolderKind::object,
          text(3),
          {names.begin(), names.end()},
          text(5),
          text(6),
          text(7),
          kind == "pass"};
}

/// By c10::ScalarType.
std::string dtype_numbered(std::int64_t number) {
  constexpr std::array names{"uint8",           "int8",
                             "int16",           "int32",
                             "int64",           "float16",
                             "float32",         "float64",
                             "complex32",       "complex64",
                             "complex128",      "bool",
                             "qint8",           "quint8",
                             "qint32",          "bfloat16",
                             "quint4x2",        "quint2x4",
                             "bits1x8",         "bits2x4",
                             "bits4x2",         "bits8",
                             "bits16",          "float8_e5m2",
                             "float8_e4m3fn",   "float8_e5m2fnuz",
                             "float8_e4m3fnuz", "uint16",
                             "uint32",          "uint64"};
  return static_cast<std::size_t>(number) < names.size() ? names.at(static_cast<std::size_t>(number)) : "";
}

std::vector<std::string> frames_in(std::string_view stack) {
  constexpr std::size_t most_frames = 8;
  std::vector<std::string> frames;
  for (const std::string_view frame : split(stack, '\n')) {
    const std::size_t mark = frame.rfind('!');
    if (mark == std::string_view::npos || frames.size() == most_frames) break;
    // Of the interpreter's own functions, only the one that allocates says anything.
    if (!frames.empty() && (frame.starts_with("libpython") || frame.starts_with("python"))) continue;
    std::string symbol(frame.substr(mark + 1));
    const std::unique_ptr<char, void (*)(void*)> plain(
        symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr) : nullptr,
        std::free);
    if (plain) symbol = plain.get();
    // Without its parameters. An anonymous namespace is in parentheses too.
    const std::size_t scope = symbol.rfind("(anonymous namespace)");
    frames.push_back(std::string(frame.substr(0, mark + 1)) +
                     symbol.substr(0, symbol.find('(', scope == std::string::npos ? 0 : scope + 1)));
  }
  return frames;
}

void read_origin(Census& census, std::span<const std::string> texts, std::span<const std::int64_t> n,
                 const Shortener& shortened) {
  Blocks blocks{.site = texts[5].empty() ? "" : fmt::format("{}:{}", shortened(texts[5]), n[1]),
                .file = shortened(texts[6]),
                .line = n[2],
                .function = texts[7],
                .code = std::string(trimmed(texts[8])),
                .module = texts[3],
                .inner_operator = texts[1],
                .outer_operator = texts[2],
                .dtype = dtype_numbered(n[3]),
                .is_of_backward = n[4] != 0,
                .held_by = texts[4],
                .native_stack = frames_in(texts[9])};
  // A file of the standard library, whose folder says more about the machine than about the program.
  if (const std::size_t at = blocks.file.rfind("/lib/python3"); at != std::string::npos)
    blocks.file.erase(0, blocks.file.find('/', at + 5) + 1);
  if (!texts[0].empty()) {
    blocks.shape.emplace();
    for (const std::string_view size : words_in(std::string_view(texts[0]).substr(1)))
      blocks.shape->push_back(
          std::strtoll(size.data(), nullptr, 10));  // NOLINT(bugprone-suspicious-stringview-data-usage)
  }
  census.live.push_back(blocks);
  std::tie(blocks.bytes, blocks.count) = std::tie(n[5], n[6]);
  if (blocks.bytes > 0) census.at_opening.push_back(std::move(blocks));
}

/// They are of the origin before them.
void read_blocks(Census& census, std::span<const std::int64_t> n) {
  if (census.live.empty() || static_cast<std::size_t>(n[1]) >= block_role_names.size() || n[2] <= 0 ||
      n[3] <= 0)
    return;
  if (census.live.back().bytes > 0) census.live.push_back(census.live.back());
  Blocks& blocks = census.live.back();
  blocks.role = static_cast<BlockRole>(n[1]);
  std::tie(blocks.bytes, blocks.count) = std::tie(n[2], n[3]);
}

}  // namespace

void read_diagnosis_line(std::optional<Diagnosis>& known, std::span<const std::string> fields,
                         std::span<const std::int64_t> n, const Shortener& shortened) {
  const std::string& kind = fields[0];
  const auto site_at = [&](std::int64_t line) {
    return fields.back().empty() ? "" : fmt::format("{}:{}", shortened(fields.back()), line);
  };
  const auto diagnosis = [&]() -> Diagnosis& { return known ? *known : known.emplace(); };
  if (kind == "suspect" && n.size() >= 4 && fields.size() == 7) {
    diagnosis().callee = fields[5];
    diagnosis().gain = n[1];
    diagnosis().request = n[2];
    diagnosis().site = site_at(n[3]);
  } else if (kind == "share" && n.size() >= 4 && fields.size() == 7) {
    diagnosis().shares[site_at(n[3])] = {n[1], n[2], fields[5]};
  } else if (kind == "holder" && fields.size() >= 4) {
    diagnosis().holder = holder_in(fields);
  } else if (kind == "taker" && n.size() >= 2 && fields.size() == 5) {
    diagnosis().libraries[site_at(n[1])] = fields[3];
  } else if (kind == "census" && n.size() == 2) {
    diagnosis().census = {.has_roles = n[1] != 0};
  } else if (kind == "block-origin" && n.size() >= 7 && fields.size() == 18) {
    read_origin(diagnosis().census, fields.subspan(8), n, shortened);
  } else if (kind == "blocks" && n.size() == 4) {
    read_blocks(diagnosis().census, n);
  } else if (kind == "loaded" && fields.size() == 3) {
    diagnosis().loaded_files.insert(shortened(fields[2]));
  } else if (kind == "diagnosed") {
    diagnosis().is_complete = true;
  }
}

}  // namespace membisect
