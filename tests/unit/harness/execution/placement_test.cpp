#include "harness/execution/gpu/placement.hpp"

#include <gmock/gmock.h>

#include "harness/environments/spec/env_text.hpp"
#include "harness/execution/gpu/compatibility.hpp"
#include "model/errors.hpp"

namespace membisect {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const Machine two_a100s{"550.54.15",
                        {{"GPU-busy", "NVIDIA A100-SXM4-80GB", 81'920 * mib, 30'000 * mib, 8, 0},
                         {"GPU-free", "NVIDIA A100-SXM4-80GB", 81'920 * mib, 0, 8, 0}}};

struct Placed {
  std::vector<EnvSpec> specs;
  Placement placement;
};

Placed place(const std::vector<std::string>& texts, const Machine& machine,
             GpuChoice choice = GpuChoice::real_if_there) {
  Placed placed;
  for (const std::string& text : texts) placed.specs.push_back(parse_env(text, {}, "ENV"));
  placed.placement = Placement(placed.specs, choice, {{{.is_fallback = true}, machine}});
  return placed;
}

TEST(Placement, TakesTheEmptiestRealGpuWhenAllEndsCanHaveOne) {
  const auto [specs, placement] = place({"gpu=A100", "allocator=a:1,b:2"}, two_a100s);
  EXPECT_FALSE(placement.is_virtual());
  EXPECT_EQ(specs[0].gpu, (StringMap{{"gpu", "a100-80gb"}, {"gpus", "1"}, {"driver", "550.54.15"}}));
  EXPECT_EQ(specs[1].gpu.at("allocator"), "a:1,b:2");
  EXPECT_EQ(gpus_for(specs[1].gpu, two_a100s).at(0).uuid, "GPU-free");
}

TEST(Placement, NeverMixesRealAndVirtualGpus) {
  for (const char* other : {"gpu=RTX 4090", "gpu=a100,gpus=4", "gpu=a100,driver=570", "gpu=a100-40gb"}) {
    const Placement placement = place({"gpu=a100-80gb", other}, two_a100s).placement;
    EXPECT_TRUE(placement.is_virtual()) << other;
    EXPECT_THAT(placement.announcement(), HasSubstr("all trials run on virtual GPUs"));
    EXPECT_THAT(
        [&] {
          place({"gpu=a100-80gb", other}, two_a100s, GpuChoice::real);
        },
        ThrowsMessage<UsageError>(HasSubstr("--virtual")));
  }
  EXPECT_TRUE(place({"gpu=a100"}, two_a100s, GpuChoice::virtual_only).placement.is_virtual());
}

TEST(Placement, SendsEachTrialToTheRunnersWithItsGpuAndDriver) {
  const auto target = [](const char* name, const char* gpu, const char* driver, const char* identity) {
    return Target{{name}, machine_of({gpu, 1, driver}), {}, identity};
  };
  std::vector specs{parse_env("gpu=4090", {}, "ENV"), parse_env("gpu=a100,driver=570", {}, "ENV")};
  const Placement placement(specs, GpuChoice::real,
                            {target("desk", "4090", "550.1", "x"), target("old", "a100", "550.1", "y"),
                             target("new", "a100", "570.2", "y"), target("twin", "a100", "570.2", "y"),
                             target("unlike", "a100", "570.2", "z")});
  const auto runners_for = [&](const Point& point) {
    std::string names;
    for (const Target& one : placement.targets_for(point)) names += one.runner.name + " ";
    return names;
  };
  EXPECT_EQ(runners_for(specs[0].gpu), "desk ");
  EXPECT_EQ(runners_for(specs[1].gpu), "new twin ");
  EXPECT_EQ(placement.hardware_on_offer().size(), 3);
  EXPECT_EQ(placement.check({{"gpu", "4090"}, {"driver", "570.2"}}).error().why,
            "no runner has the 4090 with driver 570.2");
}

TEST(Placement, ARealGpuNeedsNoProfileButAVirtualOneDoes) {
  const Machine laptop{"580.1", {{"GPU-0", "NVIDIA RTX A2000 Laptop GPU", 4096 * mib, 0, 8, 6}}};
  EXPECT_FALSE(place({"gpu=a2000"}, laptop).placement.is_virtual());
  EXPECT_THAT([] { place({"gpu=h101"}, {}); }, ThrowsMessage<UsageError>(HasSubstr("did you mean 'h100'?")));
  EXPECT_THAT([] { place({"cuda=12.8"}, {}); }, ThrowsMessage<UsageError>(HasSubstr("gpu=a100")));
}

TEST(Placement, ANameMeansItsGpuOfAnySizeButNoVariantOfIt) {
  for (const auto& [name, product] : StringMap{{"rtx5090", "NVIDIA GeForce RTX 5090"},
                                               {"4090d", "NVIDIA GeForce RTX 4090 D"},
                                               {"v100-32gb", "Tesla V100-SXM2-32GB"},
                                               {"a100", "NVIDIA A100 80GB PCIe"},
                                               {"h100-nvl", "NVIDIA H100 NVL"},
                                               {"l4", "NVIDIA L4"}})
    EXPECT_TRUE(may_mean(name, product)) << name;
  for (const auto& [name, product] : {std::pair("4090", "NVIDIA GeForce RTX 4090 D"),
                                      {"4090", "NVIDIA GeForce RTX 4090 Laptop GPU"},
                                      {"3090", "NVIDIA GeForce RTX 3090 Ti"},
                                      {"h100", "NVIDIA H100 NVL"},
                                      {"h100", "NVIDIA H100 PCIe"},
                                      {"a10", "NVIDIA A10G"},
                                      {"l4", "NVIDIA L40S"}})
    EXPECT_FALSE(may_mean(name, product)) << product;
}

TEST(Placement, ANewerUserModeDriverLetsANewerCudaRun) {
  Machine machine = two_a100s;
  EXPECT_NO_THROW(place({"a100-cu130,cuda-compat==13.2.0"}, machine, GpuChoice::real));
  machine.cuda = "13.0";
  EXPECT_NO_THROW(place({"a100-cu130"}, machine, GpuChoice::real));
  const Machine desktop{"550.1", {{"GPU-0", "NVIDIA GeForce RTX 4090", 24'000 * mib, 0, 8, 9}}};
  EXPECT_THAT([&] { place({"4090-cu130,cuda-compat==13.2.0"}, desktop); },
              ThrowsMessage<UsageError>(HasSubstr("needs driver 580")));
}

TEST(Placement, ReadsTheShorthandAndRefusesWhatCannotRun) {
  EXPECT_EQ(place({"h100x8-cu126"}, {}).specs[0].gpu,
            (StringMap{{"gpu", "h100"}, {"gpus", "8"}, {"cuda", "12.6"}}));
  EXPECT_THAT([] { place({"a100-cu130"}, two_a100s); },
              ThrowsMessage<UsageError>(HasSubstr("needs driver 580")));
  EXPECT_THAT([] { place({"v100-cu130"}, {}); }, ThrowsMessage<UsageError>(HasSubstr("no kernels")));
  EXPECT_THAT(check_compatibility({{"cuda", "11.7"}}, 90).error().why, HasSubstr("cuda=11.8"));
  EXPECT_TRUE(check_compatibility({{"cuda", "12.8"}, {"torch", "2.9.0"}, {"driver", "535.1"}}, 70));
  for (const char* text : {"gpus=0", "gpus=many", "cuda=128", "driver=new", "allocator=fast", "gpu=$(x)"})
    EXPECT_THAT([&] { parse_env(text, {}, "ENV"); },
                ThrowsMessage<UsageError>(HasSubstr("write one such as")))
        << text;
}

}  // namespace
}  // namespace membisect
