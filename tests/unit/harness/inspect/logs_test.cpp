#include <fmt/format.h>
#include <gmock/gmock.h>

#include "harness/inspect/logs/log.hpp"
#include "harness/util/files.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using Cause = OutOfMemory::Cause;

Inspection of_log(const std::string& text, const char* columns = "") {
  return inspect_log(text, columns, mib);
}

OutOfMemory oom_in(const std::string& figures) {
  return of_log("RuntimeError: CUDA out of memory. Tried to allocate " + figures + "\n").ooms.at(0);
}

std::string log_refusal(const std::string& text, const char* columns = "") {
  try {
    return "read as " + of_log(text, columns).reason;
  } catch (const UsageError& error) {
    return error.what();
  }
}

/// Of a 24 GiB GPU with 1 GiB free.
std::string sentences(int request, const std::string& processes, double allocated, double unallocated) {
  return fmt::format(
      "{}.00 GiB. GPU 3 has a total capacity of 24.00 GiB of which 1024.00 MiB is free. {}Of the allocated "
      "memory "
      "{:.2f} GiB is allocated by PyTorch, and {:.2f} GiB is reserved by PyTorch but unallocated. If "
      "reserved",
      request, processes, allocated, unallocated);
}

std::string own_share(double size) {
  return fmt::format("Including non-PyTorch memory, this process has {:.2f} GiB memory in use. ", size);
}

void expect_usual_figures(const OutOfMemory& oom) {
  EXPECT_EQ(oom.request, 2 * gib);
  EXPECT_EQ(oom.capacity, 24 * gib);
  EXPECT_EQ(oom.free, gib);
  EXPECT_EQ(oom.allocated, 16 * gib);
  EXPECT_EQ(oom.unallocated, 6 * gib + gib / 2);
  EXPECT_EQ(oom.cause, Cause::fragmentation);
}

TEST(OomLog, EveryWordingGivesTheSameFigures) {
  const std::string start =
      "2.00 GiB (GPU 3; 24.00 GiB total capacity; 16.00 GiB already allocated; 1.00 GiB free; ";
  const auto changed = [](std::string_view from, std::string_view to) {
    std::string text = sentences(2, "", 16, 6.5);
    return text.replace(text.find(from), from.size(), to);
  };
  for (const std::string& figures :
       {start + "6.50 GiB cached)",
        start + "22.50 GiB reserved in total by PyTorch) If reserved memory is >>",
        start + "24.00 GiB allowed; 22.50 GiB reserved in total by PyTorch)",
        sentences(2, own_share(23), 16, 6.5), changed("capacity", "capacty"), changed("GPU 3", "GPU \x03"),
        changed("GPU 3", "GPU "),
        changed("PyTorch, and",
                "PyTorch, with 30.00 MiB allocated in private pools (e.g., CUDA Graphs), and")}) {
    SCOPED_TRACE(figures);
    const OutOfMemory oom = oom_in(figures);
    expect_usual_figures(oom);
    EXPECT_EQ(oom.device, contains(figures, "GPU 3") ? std::optional<std::int64_t>(3) : std::nullopt);
  }
}

TEST(OomLog, IsReadWhereverItIsWrapped) {
  const std::string message = "CUDA out of memory. Tried to allocate " + sentences(2, own_share(23), 16, 6.5);
  for (const std::string prefix :
       {"", "[rank1]: ", "> ", "\x1b[36m(Worker pid=12)\x1b[0m ERROR 10:02:11 [core.py:7] "}) {
    for (std::size_t width = 23; width < 130; width += 7) {
      std::string text;
      for (std::size_t at = 0; at < message.size(); at += width)
        text += prefix + message.substr(at, width) + "\n";
      SCOPED_TRACE(text);
      expect_usual_figures(of_log(text).ooms.at(0));
    }
  }
}

TEST(OomLog, TellsTheCausesApart) {
  const std::string other = "Process 7 has 8.00 GiB memory in use. ";
  const std::vector<std::pair<std::string, Cause>> cases{
      {sentences(2, own_share(23), 21, 1.5), Cause::demand},  // it would have fitted, and failed soon after
      {sentences(12, own_share(23), 16, 6.5), Cause::demand},
      {sentences(2, "Process 9 has 23.00 GiB memory in use. ", 22, 0.25), Cause::demand},
      {sentences(2, other + own_share(15), 14, 0.25), Cause::other_process},
      {sentences(2, other + "Process 9 has 15.00 GiB memory in use. ", 14, 0.25), Cause::other_process},
      {sentences(2, "Process 9 has 15.00 GiB memory in use. ", 14, 0.25), Cause::other_process},
      {sentences(10, other + own_share(15), 10, 4.5), Cause::other_process},
      {sentences(2, own_share(23), 14, 0.25), Cause::outside_pytorch},
      {sentences(2, "", 14, 0.25), Cause::outside_pytorch},
      {sentences(2, "", 30, 3), Cause::demand},
      {sentences(1, "8.00 GiB allowed; ", 7.5, 0.25), Cause::limit},
      {"20.00 MiB (GPU 0; 8.00 GiB total capacity; 1.00 GiB already allocated; 6.00 GiB free; 0 bytes "
       "cached)",
       Cause::unknown},
      {"20.00 MiB. GPU ", Cause::unknown},
      {"more than 1EB memory.", Cause::demand}};
  for (const auto& [figures, cause] : cases)
    EXPECT_EQ(name_of(oom_in(figures).cause), name_of(cause)) << figures;
  EXPECT_EQ(of_log("RuntimeError: CUDA error: out of memory\n").verdict, Verdict::oom);
  EXPECT_THAT(log_refusal("lower the batch size to avoid CUDA out of memory.\n"),
              testing::HasSubstr("no CUDA OOM"));
}

TEST(OomLog, ARequestThatTheLimitRejectsHasItsSize) {
  const OutOfMemory oom =
      of_log(
          "torch.OutOfMemoryError: CUDA out of memory. Allocation was preemptively rejected because "
          "it would exceed per_process_memory_fraction limit. Requested size: 2.00 GiB\n")
          .ooms.at(0);
  EXPECT_EQ(oom.request, 2048 * mib);
  EXPECT_EQ(oom.cause, Cause::limit);
}

TEST(OomLog, KeepsRanksAndMessagesApart) {
  const std::string samples = SOURCE_DIR "/tests/fuzz/seeds/log/";
  const std::string log = read_file(samples + "ranks.log");
  const auto ooms = of_log(log + "CUDA out of memory. Tried to allocate 9.00 GiB\n" + log).ooms;
  ASSERT_EQ(ooms.size(), 2);
  EXPECT_EQ(std::tuple(ooms[0].rank, ooms[0].cause, ooms[0].site), std::tuple(0, Cause::fragmentation, ""));
  EXPECT_EQ(std::tuple(ooms[1].rank, ooms[1].cause, ooms[1].site),
            std::tuple(1, Cause::other_process, "/job/train.py:41"));
  EXPECT_EQ(ooms[1].count, 2);
  const Inspection async = of_log(read_file(samples + "async.log"));
  EXPECT_EQ(async.ooms.at(0).device, 0);
  EXPECT_EQ(async.findings.at(0).bytes, 9 * gib);
}

/// A row for each ten seconds, from `row` with the time and the step.
template <typename MakeRow>
std::string smi_rows(int count, const MakeRow& row) {
  std::string text;
  for (int at = 0; at < count; ++at)
    text += row(fmt::format("2025/03/01 {:02}:{:02}:{:02}.000", 1 + at / 360, at / 6 % 60, at % 6 * 10), at);
  return text;
}

template <typename Used>
Inspection of_gpu(int count, const Used& used) {
  return of_log("timestamp, memory.used [MiB], memory.total [MiB]\n" +
                smi_rows(count, [&](auto time, int at) {
                  return fmt::format("{}, {} MiB, 16000 MiB\n", time, used(at));
                }));
}

TEST(SmiLog, ALeakIsFoundAlsoWhenTheJobHasEnded) {
  const Finding running = of_gpu(300, [](int at) { return 4000 + 20 * at; }).findings.at(0);
  EXPECT_EQ(running.bytes_per_second, 2 * mib);
  EXPECT_NEAR(running.forecast.value().seconds.value(), 3010, 1);
  const Inspection ended = of_gpu(300, [](int at) { return at < 10 || at > 200 ? 1 : 4000 + 20 * at; });
  EXPECT_EQ(ended.verdict, Verdict::grows);
  EXPECT_FALSE(ended.findings.at(0).forecast);
}

TEST(SmiLog, LoadingAndReleasedClimbsAreNotCalledLeaks) {
  EXPECT_EQ(of_gpu(300, [](int at) { return std::min(500 * at, 9000); }).verdict, Verdict::flat);
  EXPECT_EQ(of_gpu(20, [](int at) { return 500 * at; }).verdict, Verdict::inconclusive);
  EXPECT_EQ(of_gpu(300, [](int at) { return 8000 + at % 100 * 50; }).verdict, Verdict::inconclusive);
  EXPECT_EQ(of_gpu(3, [](int /*at*/) { return 500; }).verdict, std::nullopt);
}

TEST(SmiLog, InterleavedGpusAreKeptApart) {
  const auto rows = [](const char* form) {
    return smi_rows(400, [&](auto time, int at) {
      return fmt::format(fmt::runtime(form), time, 0, 3000) +
             fmt::format(fmt::runtime(form), time, 1, 4000 + 20 * at);
    });
  };
  for (const auto& [text, columns] : std::vector<std::pair<std::string, const char*>>{
           {"index, timestamp, memory.used [MiB]\n" + rows("{1}, {0}, {2}\n"), ""},
           {"timestamp;memory.used [MiB]\n" + rows("\"{0}\";{2} MiB\n"), ""},
           {"memory.used [MiB]\n" + rows("{2} MiB\n"), ""},
           {"pid, used_gpu_memory [MiB]\n" + rows("7{1}, {2} MiB\n"), ""},
           {rows("{0}, {1}, {2} MiB, 16000 MiB\n"), ""},
           {rows("{0}, {1}, {2}\n"), "timestamp,index,memory.used"}}) {
    SCOPED_TRACE(text.substr(0, 120));
    const Inspection result = of_log(text, columns);
    ASSERT_EQ(result.gpus.size(), 2);
    EXPECT_EQ(result.gpus[0].used.back().bytes, 3000 * mib);
    EXPECT_EQ(result.verdict, Verdict::grows);
  }
}

TEST(SmiLog, WithoutAHeaderItSaysWhichColumnItTookOrAsks) {
  const Inspection free_first = of_log(read_file(SOURCE_DIR "/tests/fuzz/seeds/log/headless.csv"));
  EXPECT_EQ(free_first.used_column, 4);
  EXPECT_THAT(free_first.notes.at(0), testing::HasSubstr("column 4"));
  for (const char* text :
       {"10 MiB, 90 MiB\n20 MiB, 80 MiB\n", "0, 1000\n0, 2000\n", "0 %, 900 MiB\n50 %, 100 MiB\n"})
    EXPECT_THAT(log_refusal(text), testing::HasSubstr("--columns"));
  EXPECT_EQ(of_log("10 MiB, 90 MiB\n20 MiB, 80 MiB\n", "memory.free,memory.used").gpus.at(0).used[1].bytes,
            80 * mib);
  EXPECT_THAT(log_refusal("10 MiB, 90 MiB\n", "memory.used"),
              testing::HasSubstr("2 columns in its rows, but 1 named"));
}

TEST(SmiLog, OddRowsAreLeftOutOrNamed) {
  const std::string header = "timestamp, memory.used [MiB]\n";
  const auto used = of_log(header + "2025/10/26 02:59:50, 1000\n2025/10/26 02:59:55, 1001\n" + header +
                           "2025/10/26 02:00:00, 1002\n2025/10/26 02:00:02, [N/A]\n2025/10/26 02:00:05, 10")
                        .gpus.at(0)
                        .used;
  ASSERT_EQ(used.size(), 3);
  EXPECT_EQ(used[2].step, 10'000);
  EXPECT_THAT(log_refusal(header + "2025/10/26 02:59:50, 1.024\n"),
              testing::HasSubstr("'1.024' for memory.used at line 2"));
  const Inspection pasted = of_log("INDEX,\u00A0MEMORY.USED [MIB]\n0,\u00A07\u00A0MiB\n1, [N/A]\n```\n");
  EXPECT_EQ(pasted.gpus.at(0).used.at(0).bytes, 7 * mib);
  EXPECT_THAT(pasted.notes, testing::ElementsAre("left out: 1 line without a reading"));
  EXPECT_THAT(log_refusal(header), testing::HasSubstr("no rows"));
  EXPECT_THAT(log_refusal("memory.free [MiB]\n5 MiB\n"), testing::HasSubstr("no column memory.used"));
}

}  // namespace
}  // namespace membisect
