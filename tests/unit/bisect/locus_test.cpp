#include "bisect/search/locus.hpp"

#include <gtest/gtest.h>

namespace membisect {
namespace {

Diagnosis with_mebibytes(const std::map<std::string, Bytes>& by_line) {
  Diagnosis diagnosis;
  for (const auto& [site, mebibytes] : by_line) diagnosis.shares[site] = {mebibytes * mib, mebibytes * mib};
  return diagnosis;
}

TEST(Locus, ALeakIsNewAtALineThatTheGoodEndLacks) {
  const Diagnosis good = with_mebibytes({{"job.py:3", 20}});
  EXPECT_EQ(new_leak_in(with_mebibytes({{"job.py:4", 20}}), good).value().site, "job.py:4");
  EXPECT_FALSE(new_leak_in(with_mebibytes({{"job.py:3", 40}}), good));
}

TEST(Locus, ABoundaryAtAnotherLineIsNotTheBadEndsBug) {
  const Diagnosis calm;
  const Diagnosis first = with_mebibytes({{"job.py:3", 20}});
  EXPECT_EQ(other_locus(calm, first, with_mebibytes({{"job.py:4", 20}}), true).value().site, "job.py:4");
  EXPECT_FALSE(other_locus(calm, first, first, true));
  EXPECT_FALSE(other_locus(calm, first, with_mebibytes({{"job.py:3", 20}, {"job.py:4", 50}}), true));
}

}  // namespace
}  // namespace membisect
