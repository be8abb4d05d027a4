#include "harness/analysis/causes/causes.hpp"

#include <gmock/gmock.h>

#include "harness/analysis/causes/known_settings.hpp"
#include "harness/analysis/series/series_format.hpp"

namespace membisect {
namespace {

/// So many blocks of float32, or none that are still live.
Blocks tensors(std::int64_t count, const std::string& op, const Sizes& shape, std::int64_t line = 10) {
  Bytes bytes = 4 * count;
  for (const std::int64_t size : shape) bytes *= size;
  return {.bytes = bytes,
          .count = count,
          .role = BlockRole::activation,
          .site = "job.py:3",
          .file = "lib/model.py",
          .line = line,
          .function = "forward",
          .code = "y = f(x)",
          .inner_operator = op,
          .outer_operator = "aten::f",
          .shape = shape,
          .dtype = "float32"};
}

std::string excess_of(std::vector<Blocks> bad, std::vector<Blocks> good) {
  // What both have, at a line that has moved.
  bad.push_back(tensors(5, "aten::relu", {900, 900}, 77));
  good.push_back(tensors(5, "aten::relu", {900, 900}, 40));
  std::string text;
  for (const Cause& cause : causes_of_excess({bad}, {good}))
    text += format_size(cause.blocks.bytes) + ": " + describe(cause);
  return text;
}

TEST(Excess, IsToldByHowItDiffers) {
  const Blocks one = tensors(1, "aten::mm", {512, 512});
  Blocks half = one;
  half.dtype = "bfloat16", half.bytes /= 2;
  const std::string it = "one float32 [512, 512] from aten::mm, saved for backward, ";
  EXPECT_EQ(excess_of({one}, {}), "1.0 MiB: " + it + "where the good side calls aten::relu");
  Blocks elsewhere = one;
  elsewhere.function = "mask";
  EXPECT_EQ(excess_of({elsewhere}, {}), "1.0 MiB: " + it + "which the good side lacks");
  EXPECT_EQ(excess_of({one}, {half}), "512.0 KiB: " + it + "where the good side has bfloat16");
  EXPECT_EQ(excess_of({one}, {tensors(1, "aten::mm", {128, 512})}),
            "768.0 KiB: " + it + "where the good side has [128, 512]");
  EXPECT_EQ(excess_of({tensors(3, "aten::mm", {512, 512})}, {tensors(2, "aten::mm", {512, 512}, 12)}),
            "1.0 MiB: " + it + "beyond those of the good side");
  EXPECT_EQ(excess_of({one}, {tensors(0, "aten::mm", {512, 512})}),
            "1.0 MiB: " + it + "which the good side makes too, but does not have at its peak");
  EXPECT_EQ(excess_of({one}, {elsewhere}), "");
}

TEST(Excess, ABufferOfBackwardIsNamedAfterTheForwardKernelThatMadeItToo) {
  Blocks columns = tensors(1, "aten::convolution_backward", {27, 65536});
  columns.is_of_backward = true, columns.role = BlockRole::temporary, columns.function = "backward";
  const auto causes = causes_of_excess({{columns, tensors(0, "aten::slow_conv3d", {27, 65536})}},
                                       {{tensors(0, "aten::cudnn_convolution", {8, 8})}});
  ASSERT_EQ(causes.size(), 1);
  EXPECT_EQ(causes[0].blocks.inner_operator, "aten::slow_conv3d");
  EXPECT_EQ(causes[0].good_operator, "aten::cudnn_convolution");
  EXPECT_EQ(causes[0].blocks.bytes, columns.bytes);
}

TEST(GrowthCauses, LeaveOutAFullStoreAndAreScaledToTheRun) {
  const Blocks store = tensors(50, "aten::randn", {512, 512}, 1);
  const Census census{{store, tensors(12, "aten::mm", {512, 512})},
                      {store, tensors(2, "aten::mm", {512, 512})}};
  const auto causes =
      causes_of_growth(census, {.bytes = 100 * mib, .step = "job.py:2", .window = Window{2, 12, 10 * mib}});
  ASSERT_EQ(causes.size(), 1);
  EXPECT_EQ(causes[0].blocks.count, 100);
  EXPECT_EQ(causes[0].blocks.bytes, 100 * mib);
  EXPECT_THAT(causes_of_growth(census, {.metric = Metric::host_reserved, .bytes = 100 * mib}),
              testing::IsEmpty());
  EXPECT_THAT(beyond(causes, causes), testing::IsEmpty());
}

TEST(CensusLines, TheLastCensusCountsAndDamagedLinesArePassedOver) {
  const std::string origin =
      "block-origin\t7\t3\t40\t15\t0\t0\t0\t[2 8 \taten::mm\taten::linear\tLinear\t\t/w/job.py\t"
      "/e/site-packages/lib/a.py\tforward\ty = f(x)\tlibc10.so!_ZN3c109alloc_cpuEm\\n\n";
  const Series series =
      parse_series("membisect-series\t2\t/w\nprocess\t7\t0\t-1\t0\ncensus\t7\t0\n" + origin +
                   "blocks\t7\t0\t96\t3\ncensus\t7\t1\nblocks\t7\t1\t5\t1\n" + origin +
                   "blocks\t7\t4\t64\t2\nblocks\t7\t99\t1\t1\nblocks\t7\t6\t32\t1\n");
  const Census& census = series.processes.at(0).diagnosis.value().census;
  EXPECT_EQ(makeup_of(census).by_role, (RoleBytes{{BlockRole::activation, 64}, {BlockRole::kept, 32}}));
  EXPECT_EQ(describe(Cause{census.live.at(0)}),
            "2 of bfloat16 [2, 8] from aten::mm in Linear, saved for backward");
  EXPECT_EQ(census.live[0].library_site(), "lib/a.py:40");
  EXPECT_THAT(census.live[0].native_stack, testing::ElementsAre("libc10.so!c10::alloc_cpu"));
}

TEST(KnownSettings, AreTriedOnlyWhereTheEvidencePoints) {
  EXPECT_THAT(settings_for({.metric = Metric::cuda_external}), testing::IsEmpty());
  EXPECT_EQ(settings_for({.metric = Metric::cuda_external, .library = "NCCL"}).at(0).factor,
            "env.NCCL_CUMEM_ENABLE");
  EXPECT_EQ(settings_for({.metric = Metric::cuda_external}, "nccl").size(), 2);
  EXPECT_THAT(settings_for({.metric = Metric::cuda_allocated, .causes = {{tensors(1, "aten::mm", {8, 8})}}}),
              testing::IsEmpty());
}

}  // namespace
}  // namespace membisect
