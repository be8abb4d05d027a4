#include "harness/injected/recording_format/file.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <set>

namespace membisect::recording {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

using Head = std::array<std::uint32_t, 4>;  // stream, size, the payload's sum, and the sum of those three

constexpr std::size_t flush_at = std::size_t{256} << 10;
constexpr std::size_t most_chunk_bytes = 2 * most_event_bytes;
constexpr int window_bits = 21;  // a few steps of a large model
constexpr std::size_t piece = std::size_t{128} << 10;

std::uint32_t sum_of(const void* bytes, std::size_t size) {
  const std::uint64_t hash = hash_of({static_cast<const char*>(bytes), size});
  return static_cast<std::uint32_t>(hash ^ hash >> 32);
}

std::uint32_t sum_of(const Head& head) { return sum_of(head.data(), 3 * sizeof head[0]); }

[[noreturn]] void fail_to_write() {
  throw std::runtime_error(std::string("cannot write the recording: ") + std::strerror(errno));
}

}  // namespace

std::uint64_t hash_of(std::string_view bytes, std::uint64_t hash) {
  for (const char byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001B3;
  return hash;
}

std::string first_line() { return std::string(file_magic) + std::to_string(format_version) + "\n"; }

Writer::Writer(const std::string& path, Number stream)
    : file_(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)), stream_(stream) {
  if (file_ < 0) fail_to_write();
  compressor_ = ZSTD_createCCtx();
  ZSTD_CCtx_setParameter(compressor_, ZSTD_c_windowLog, window_bits);
}

Writer::~Writer() {
  ZSTD_freeCCtx(compressor_);
  close(file_);
}

void Writer::write(Event event) {
  const std::size_t start = pending_.size();
  pending_.resize(start + sizeof(std::uint32_t));
  codec_.encode(event, pending_);
  const auto size = static_cast<std::uint32_t>(pending_.size() - start - sizeof(std::uint32_t));
  std::memcpy(&pending_[start], &size, sizeof size);
  ++events_;
  if (pending_.size() >= flush_at) flush();
}

void Writer::flush() {
  if (pending_.empty()) return;
  chunk_.resize(sizeof(Head) + ZSTD_compressBound(pending_.size()) + 64);
  ZSTD_inBuffer in{pending_.data(), pending_.size(), 0};
  ZSTD_outBuffer out{&chunk_[sizeof(Head)], chunk_.size() - sizeof(Head), 0};
  if (ZSTD_compressStream2(compressor_, &out, &in, ZSTD_e_flush) != 0) fail_to_write();
  pending_.clear();
  Head head{static_cast<std::uint32_t>(stream_), static_cast<std::uint32_t>(out.pos),
            sum_of(out.dst, out.pos)};
  head[3] = sum_of(head);
  std::memcpy(chunk_.data(), head.data(), sizeof head);
  // In one call, so that no other process's chunk can come between.
  const std::size_t size = sizeof head + out.pos;
  errno = ENOSPC;  // which is what a short write means
  if (::write(file_, chunk_.data(), size) != static_cast<ssize_t>(size)) fail_to_write();
}

Reader::Reader(const std::string& path, Number stream)
    : file_(std::fopen(path.c_str(), "rbe"), std::fclose),
      decompressor_(ZSTD_createDCtx(), ZSTD_freeDCtx),
      stream_(stream) {
  if (!file_) throw Unreadable(std::string("cannot be opened: ") + std::strerror(errno));
  std::array<char, 32> buffer{};
  const std::string line =
      std::fgets(buffer.data(), buffer.size(), file_.get()) != nullptr ? buffer.data() : "";
  if (line.compare(0, file_magic.size(), file_magic) != 0 || line.back() != '\n')
    throw Unreadable("is damaged: its first line is not a recording's");
  if (const long version = std::strtol(&line[file_magic.size()], nullptr, 10); version > format_version) {
    throw NewerFormat("has format " + std::to_string(version) + ", and this membisect reads up to " +
                      std::to_string(format_version));
  }
  if (line != first_line()) throw Unreadable("is damaged: its first line names no format");
  ZSTD_DCtx_setParameter(decompressor_.get(), ZSTD_d_windowLogMax, window_bits);
}

std::optional<Reader::ChunkHead> Reader::next_head() {
  Head head{};
  if (std::fread(head.data(), sizeof head, 1, file_.get()) != 1) return std::nullopt;
  if (head[3] != sum_of(head) || head[1] > most_chunk_bytes)
    throw Unreadable("is damaged before byte " + std::to_string(std::ftell(file_.get())));
  return ChunkHead{head[0], head[1], head[2]};
}

bool Reader::next_chunk() {
  while (const auto head = next_head()) {
    if (head->stream != stream_) {
      std::fseek(file_.get(), head->size, SEEK_CUR);
      continue;
    }
    chunk_.resize(head->size);
    chunk_used_ = 0;
    if (std::fread(chunk_.data(), 1, chunk_.size(), file_.get()) != chunk_.size()) break;
    if (sum_of(chunk_.data(), chunk_.size()) != head->sum)
      throw Unreadable("is damaged before byte " + std::to_string(std::ftell(file_.get())));
    return true;
  }
  chunk_used_ = chunk_.size();
  return false;
}

bool Reader::has_bytes(std::size_t count) {
  while (bytes_.size() - bytes_used_ < count) {
    if (chunk_used_ == chunk_.size() && !may_have_more_ && !next_chunk()) return false;
    bytes_.erase(0, bytes_used_);
    bytes_used_ = 0;
    const std::size_t had = bytes_.size();
    bytes_.resize(had + piece);
    ZSTD_inBuffer in{chunk_.data(), chunk_.size(), chunk_used_};
    ZSTD_outBuffer out{&bytes_[had], piece, 0};
    if (ZSTD_isError(ZSTD_decompressStream(decompressor_.get(), &out, &in)) != 0)
      throw Unreadable("is damaged: it cannot be decompressed");
    chunk_used_ = in.pos;
    may_have_more_ = out.pos == piece;
    bytes_.resize(had + out.pos);
  }
  return true;
}

std::optional<Event> Reader::next() {
  std::uint32_t size = 0;
  if (!has_bytes(sizeof size)) return std::nullopt;
  std::memcpy(&size, &bytes_[bytes_used_], sizeof size);
  if (size > most_event_bytes) throw Unreadable("has an event of more than 4 MiB");
  if (++events_ > most_events) throw Unreadable("has more than 100 million events in one rank");
  if (!has_bytes(sizeof size + size)) return std::nullopt;
  bytes_used_ += sizeof size + size;
  return codec_.decode(std::string_view(bytes_).substr(bytes_used_ - size, size));
}

Numbers Reader::streams_in(const std::string& path) {
  Reader reader(path, 0);
  Numbers streams;
  std::set<Number> seen;
  while (const auto head = reader.next_head()) {
    if (seen.insert(head->stream).second) streams.push_back(head->stream);
    std::fseek(reader.file_.get(), head->size, SEEK_CUR);
  }
  return streams;
}

}  // namespace membisect::recording
