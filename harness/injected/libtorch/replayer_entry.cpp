// What replay.py calls. Both return nothing, or why the replay failed.

#include "harness/injected/libtorch/player.hpp"

namespace membisect::recording {
namespace {

Player* player = nullptr;  // never ended, so that the program's last tensors are held until it exits

template <typename Work>
const char* failure_of(const Work& work) noexcept {
  static std::string text;
  try {
    work();
    return nullptr;
  } catch (const Unreadable& error) {
    text = std::string("the recording ") + error.what();
  } catch (const std::exception& error) {
    text = error.what();
    // The first letter tells replay.py to raise what the program would have.
    if (is_out_of_memory(error)) text.insert(0, "!");
  }
  text.resize(std::min(text.size(), text.find('\n')));
  return text.c_str();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* membisect_open(const char* path, int rank, Host host, const Number* repeat) {
  return failure_of([&] {
    player = new Player(path, rank, host, {repeat[0], repeat[1], repeat[2], repeat[3]});
  });
}

const char* membisect_play() {
  return failure_of([] { player->play(); });
}
}
#pragma GCC visibility pop

}  // namespace membisect::recording
