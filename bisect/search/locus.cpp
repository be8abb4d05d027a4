#include "bisect/search/locus.hpp"

#include <algorithm>

namespace membisect {
namespace {

Bytes total_of(const Diagnosis& diagnosis) {
  Bytes total = 0;
  for (const auto& [site, share] : diagnosis.shares) total += share.most;
  return total;
}

/// Empty unless a Python object holds it.
std::string holder_of(const Diagnosis& diagnosis) {
  if (!diagnosis.holder || diagnosis.holder->kind != HolderKind::object) return "";
  return diagnosis.holder->type + " '" + diagnosis.holder->path + "'";
}

std::optional<Locus> worst_line(const Diagnosis& bad, const Diagnosis& good) {
  std::optional<Locus> worst;
  for (const auto& [site, share] : bad.shares) {
    const Locus here{site, "", bytes_at({site}, good), share.most};
    // A line that both have is traced a little differently each time.
    const Bytes least = std::max(here.good / 50, worst ? worst->bad - worst->good : 0);
    if (!site.empty() && here.bad - here.good > least) worst = here;
  }
  return worst;
}

std::optional<Locus> other_holder(const Diagnosis& endpoint, const Diagnosis& boundary) {
  const std::string holder = holder_of(endpoint);
  if (endpoint.site.empty() || endpoint.site != boundary.site || holder.empty() ||
      holder_of(boundary).empty() || holder == holder_of(boundary) ||
      bytes_at({endpoint.site}, endpoint) <= 0)
    return std::nullopt;
  return Locus{endpoint.site, holder, 0, bytes_at({endpoint.site}, endpoint)};
}

}  // namespace

Bytes bytes_at(const Locus& locus, const Diagnosis& diagnosis) {
  const auto share = diagnosis.shares.find(locus.site);
  const bool has_holder = locus.holder.empty() || locus.holder == holder_of(diagnosis);
  return share != diagnosis.shares.end() && has_holder ? share->second.most : 0;
}

std::optional<Locus> new_leak_in(const Diagnosis& bad, const Diagnosis& good) {
  if (total_of(good) <= 0) return std::nullopt;
  const auto part_of = [](Bytes bytes, const Diagnosis& whole) {
    return static_cast<double>(bytes) / static_cast<double>(total_of(whole));
  };
  std::optional<Locus> largest;
  for (const auto& [site, share] : bad.shares) {
    const Locus here{site, "", bytes_at({site}, good), share.most};
    // By their parts of the whole, which another batch size or speed does not change.
    if (!site.empty() && here.bad >= std::max(mib, largest ? largest->bad : 0) &&
        part_of(here.bad, bad) >= std::max(0.03, 20 * part_of(here.good, good)))
      largest = here;
  }
  return largest ? largest : other_holder(bad, good);
}

std::optional<Locus> other_locus(const Diagnosis& good_side, const Diagnosis& bad_side,
                                 const Diagnosis& bad_endpoint, bool compares_holders) {
  const auto brought = worst_line(bad_side, good_side);
  auto wanted = worst_line(bad_endpoint, good_side);
  if (!brought || !wanted) return std::nullopt;
  if (brought->site == wanted->site)
    return compares_holders ? other_holder(bad_endpoint, bad_side) : std::nullopt;
  const auto keeps = [](const Locus& locus, const Diagnosis& diagnosis) {
    return 10 * (bytes_at(locus, diagnosis) - locus.good) >= locus.bad - locus.good;
  };
  return keeps(*brought, bad_endpoint) || keeps(*wanted, bad_side) ? std::nullopt : wanted;
}

}  // namespace membisect
