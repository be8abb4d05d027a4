#pragma once

#include <cstdio>
#include <memory>
#include <optional>

#include "harness/injected/recording_format/encoding.hpp"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace membisect::recording {

constexpr std::string_view file_magic = "membisect-recording ";
constexpr int format_version = 1;
constexpr Number most_ranks = 256;
constexpr Number most_events = 100'000'000;  // in one stream

/// What a file begins with, before any writer appends to it.
std::string first_line();

/// Appends one stream to a file. Other processes may append theirs at the same time.
class Writer {
 public:
  Writer(const std::string& path, Number stream);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  void write(Event event);

  /// What has been written is then readable, whatever becomes of this process. The destructor does not flush.
  void flush();

  [[nodiscard]] Number events() const { return events_; }

 private:
  int file_;
  Number stream_;
  ZSTD_CCtx_s* compressor_;
  Codec codec_;
  std::string pending_;
  std::string chunk_;
  Number events_ = 0;
};

/// Reads one stream of a file, in constant memory. Throws Unreadable.
class Reader {
 public:
  Reader(const std::string& path, Number stream);

  /// Nothing at the end, also where the file was cut short.
  std::optional<Event> next();

  /// Those that the file has, in order of appearance.
  static Numbers streams_in(const std::string& path);

 private:
  struct ChunkHead {
    std::uint32_t stream;
    std::uint32_t size;
    std::uint32_t sum;
  };

  std::optional<ChunkHead> next_head();
  bool next_chunk();
  bool has_bytes(std::size_t count);

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> decompressor_;
  Number stream_;
  Codec codec_;
  std::string chunk_;
  std::size_t chunk_used_ = 0;
  bool may_have_more_ = false;  // inside the decompressor
  std::string bytes_;
  std::size_t bytes_used_ = 0;
  Number events_ = 0;
};

/// FNV-1a.
std::uint64_t hash_of(std::string_view bytes, std::uint64_t hash = 0xCBF29CE484222325);

}  // namespace membisect::recording
