#include "harness/injected/probe/tracing/allocation_table.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "harness/injected/probe/sampler.hpp"

namespace membisect::probe {

constinit AllocationTable table;

/// One word, so that it fits where the table keeps a size.
struct AllocationTable::Block {
  std::uint64_t size : 46;
  std::uint64_t site : 16;
  std::uint64_t is_early : 1;
  std::uint64_t is_claimed : 1;
};

void AllocationTable::follow(AllocatorKind subject, std::int64_t device, std::int64_t level,
                             void (*on_level)(std::int64_t)) {
  device_ = device;
  level_ = level;
  on_level_ = on_level;
  subject_ = subject;
}

void AllocationTable::book(const Block& block, std::int64_t sign) {
  const std::int64_t bytes = sign * static_cast<std::int64_t>(block.size);
  accounts_[block.site].live += bytes;
  if (block.is_early != 0) accounts_[block.site].early += bytes;
  total_ += bytes;
}

void AllocationTable::enter(const void* address, Block block) {
  remove(address);  // Python's allocator and malloc can both report one block
  if (blocks_.put(address, std::bit_cast<std::size_t>(block))) book(block, 1);
}

void AllocationTable::note_request(Site site, std::size_t size) {
  Account& account = accounts_[site];
  const std::int64_t live = account.live;
  for (std::int64_t most = account.most; live > most && !account.most.compare_exchange_weak(most, live);) {
  }
  if (size <= account.largest_block || !naming_.try_lock()) return;
  account.largest_block = size;
  const auto [path, function] = current_callee();
  const char* library = strstr(path, "-packages/");
  snprintf(account.callee.data(), account.callee.size(), *path == '\0' ? "%s%s" : "%s:%s",
           library == nullptr ? path : strchr(library, '/') + 1, function);
  naming_.unlock();
}

void AllocationTable::add(const void* block, std::size_t size) {
  if (frozen_ || is_importing() || block == nullptr || size == 0) return;
  enter(block, {size, current_site(), is_early_ ? 1U : 0U, 0});
  note_request(current_site(), size);
  check_level(static_cast<std::int64_t>(size));
}

void AllocationTable::remove(const void* block) {
  if (const std::size_t word = blocks_.take(block)) book(std::bit_cast<Block>(word), -1);
}

void AllocationTable::shrink(const void* address, std::int64_t size) {
  auto block = std::bit_cast<Block>(blocks_.find(address));
  if (block.size == 0 || size == 0) return remove(address);
  block.size = static_cast<std::uint64_t>(size);
  enter(address, block);
}

void AllocationTable::check_level(std::int64_t request) {
  const std::int64_t level = level_;
  if (level > 0 && total_ >= level && level_.exchange(0) != 0) on_level_(request);
}

void AllocationTable::charge(AllocatorKind subject, std::int64_t size) {
  if (subject == subject_ && !frozen_)
    book({static_cast<std::uint64_t>(size), current_site(), is_early_ ? 1U : 0U, 0}, 1);
}

void AllocationTable::refuse(AllocatorKind subject, std::int64_t size) {
  if (subject != subject_) return;
  Account& account = accounts_[current_site()];
  account.live += size;
  total_ += size;
  note_request(current_site(), static_cast<std::size_t>(size));
  check_level(size);
  account.live -= size;
  total_ -= size;
}

void AllocationTable::open_window() {
  for (Site site = 0; site < site_count(); ++site) accounts_[site].at_opening = accounts_[site].live;
  is_early_ = true;
}

TopSite AllocationTable::suspect(std::int64_t expected, double early_share) const {
  // A line that gains far more than the process did is replacing another's blocks, as in a full replay
  // buffer.
  const auto is_plausible = [&](std::int64_t bytes) {
    return expected == 0 || bytes <= most_times_expected * expected;
  };
  TopSite by_total;
  TopSite by_survivors{.by_survivors = true};
  for (Site site = 0; site < site_count(); ++site) {
    if (gain(site) > by_total.gain && is_plausible(gain(site))) by_total = {site, gain(site), false};
    if (early_share <= 0) continue;
    // Both, since a full cache has survivors too, but no gain.
    const auto kept =
        std::min(gain(site), static_cast<std::int64_t>(static_cast<double>(survivors(site)) / early_share));
    if (kept > by_survivors.gain && is_plausible(kept)) by_survivors = {site, kept, true};
  }
  return 2 * by_survivors.gain >= std::min(expected, by_total.gain) && by_survivors.gain > 0 ? by_survivors
                                                                                             : by_total;
}

std::int64_t AllocationTable::claim(const TopSite& suspect, std::uintptr_t address, std::size_t slack) {
  for (std::size_t offset = 0; offset <= slack && offset < address; offset += 16) {
    const auto* start = reinterpret_cast<const void*>(address - offset);  // NOLINT(performance-no-int-to-ptr)
    auto block = std::bit_cast<Block>(blocks_.find(start));
    if (block.size == 0) continue;
    if (block.size <= offset || block.site != suspect.site || block.is_claimed != 0 ||
        (suspect.by_survivors && block.is_early == 0))
      return 0;
    block.is_claimed = 1;
    blocks_.put(start, std::bit_cast<std::size_t>(block));
    return static_cast<std::int64_t>(block.size);
  }
  return 0;
}

void AllocationTable::inherit(const void* copy, const void* original) {
  if (copy == nullptr || original == nullptr) return;
  auto block = std::bit_cast<Block>(blocks_.find(copy));
  const auto source = std::bit_cast<Block>(blocks_.find(original));
  if (block.size == 0 || source.size == 0) return;
  block.site = source.site;
  enter(copy, block);
}

}  // namespace membisect::probe
