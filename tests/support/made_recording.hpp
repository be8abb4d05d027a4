#pragma once

#include <functional>

#include "harness/injected/recording_format/file.hpp"
#include "harness/util/files.hpp"

namespace membisect::recording {

inline Call call_making(Number id, Number elements, Number from = 0) {
  return {0,
          {{Value::Kind::tensor, 0, 0, static_cast<Id>(from)}},
          {{static_cast<Id>(id), {6, on_cpu, {elements}, {1}}}}};
}

inline Action dropping(Number id) { return {Action::Kind::drop, static_cast<Id>(id)}; }

/// Tensor 1 comes before the steps. `body` writes the events of step 0, 1 and so on.
inline void write_steps(const fs::path& file, Number steps,
                        const std::function<void(Writer&, Number)>& body) {
  write_file(file, first_line());
  Writer head(file, 0);
  head.write(Header{"2.5.1"});
  head.flush();
  Writer writer(file, 1);
  writer.write(Operator{"aten::clone", "", {"self"}});
  writer.write(call_making(1, 10));
  for (Number step = 0; step < steps; ++step) {
    writer.write(Action{Action::Kind::step});
    writer.flush();
    body(writer, step);
  }
  writer.write(Action{Action::Kind::end});
  writer.flush();
}

/// Makes a tensor from the first, and drops that of the step before.
inline void replace_last(Writer& writer, Number step) {
  writer.write(call_making(step + 2, 10, 1));
  if (step > 0) writer.write(dropping(step + 1));
}

}  // namespace membisect::recording
