#include "harness/injected/recording_format/encoding.hpp"

#include <algorithm>
#include <cstring>

namespace membisect::recording {
namespace {

constexpr Number highest_id = Number{1} << 48;

template <typename Coder>
void code_value(Coder& code, Value& value) {
  using Kind = Value::Kind;
  code(value.kind);
  switch (value.kind) {
    case Kind::boolean:
    case Kind::integer:
    case Kind::device:
    case Kind::group:
      return code(value.number);
    case Kind::real:
      return code(value.real);
    case Kind::text:
      return code(value.text);
    case Kind::tensor:
      return code(value.tensor);
    case Kind::list:
    case Kind::wrapped:
    case Kind::complex:
      return code(value.items);
    default:
      return;
  }
}

class Encoder {
 public:
  Encoder(std::string& bytes, Number floor) : bytes_(bytes), floor_(floor) {}

  template <typename Part>
  void operator()(Part& part) {
    if constexpr (std::is_same_v<Part, Id>) {
      const auto id = static_cast<Number>(part);
      put(id > floor_ ? floor_ - id : id);
    } else if constexpr (std::is_same_v<Part, double>) {
      bytes_.append(reinterpret_cast<const char*>(&part), sizeof part);
    } else if constexpr (!std::is_class_v<Part>) {
      put(static_cast<Number>(part));
    } else if constexpr (std::is_same_v<Part, std::string>) {
      put(static_cast<Number>(part.size()));
      bytes_ += part;
    } else if constexpr (is_vector<Part>) {
      put(static_cast<Number>(part.size()));
      for (auto& item : part) (*this)(item);
    } else if constexpr (std::is_same_v<Part, Value>) {
      code_value(*this, part);
    } else {
      std::apply([this](auto&... field) { ((*this)(field), ...); }, part.fields());
    }
  }

  void put(Number number) {
    auto bits = static_cast<std::uint64_t>(number) << 1 ^ static_cast<std::uint64_t>(number >> 63);
    for (; bits >= 0x80; bits >>= 7) bytes_ += static_cast<char>(bits | 0x80);
    bytes_ += static_cast<char>(bits);
  }

 private:
  std::string& bytes_;
  Number floor_;
};

class Decoder {
 public:
  Decoder(std::string_view bytes, Number floor) : bytes_(bytes), floor_(floor) {}

  template <typename Part>
  void operator()(Part& part) {
    if constexpr (std::is_same_v<Part, Id>) {
      const Number id = take_within(floor_ - highest_id, highest_id);
      part = static_cast<Id>(id < 0 ? floor_ - id : id);
    } else if constexpr (std::is_same_v<Part, double>) {
      std::memcpy(&part, take_bytes(sizeof part).data(), sizeof part);
    } else if constexpr (std::is_enum_v<Part>) {
      part = static_cast<Part>(take_within(0, static_cast<Number>(Part::last)));
    } else if constexpr (!std::is_class_v<Part>) {
      part = static_cast<Part>(take());
    } else if constexpr (std::is_same_v<Part, std::string>) {
      part = take_bytes(static_cast<std::size_t>(take()));
    } else if constexpr (is_vector<Part>) {
      const Number count = take_within(0, static_cast<Number>(bytes_.size()));
      items_ += count;
      if (items_ > most_items || ++depth_ > deepest_nesting)
        throw Unreadable("has an event with more than a million items, or more than 8 levels of them");
      part.resize(static_cast<std::size_t>(count));
      for (auto& item : part) (*this)(item);
      --depth_;
    } else if constexpr (std::is_same_v<Part, Value>) {
      code_value(*this, part);
    } else {
      std::apply([this](auto&... field) { ((*this)(field), ...); }, part.fields());
    }
  }

  template <std::size_t tag = 0>
  Event event_with(Number wanted) {
    if constexpr (tag + 1 < std::variant_size_v<Event>) {
      if (wanted != tag) return event_with<tag + 1>(wanted);
    }
    Event event(std::in_place_index<tag>);
    (*this)(std::get<tag>(event));
    if (!bytes_.empty()) fail();
    return event;
  }

  Number take_within(Number least, Number most) {
    const Number number = take();
    if (number < least || number > most) fail();
    return number;
  }

 private:
  [[noreturn]] static void fail() { throw Unreadable("is damaged: it has an event that makes no sense"); }

  std::string_view take_bytes(std::size_t count) {
    if (count > bytes_.size()) fail();
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }

  Number take() {
    std::uint64_t bits = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(take_bytes(1)[0]);
      bits |= static_cast<std::uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return static_cast<Number>(bits >> 1 ^ (0 - (bits & 1)));
    }
    fail();
  }

  std::string_view bytes_;
  Number floor_;
  Number items_ = 0;
  int depth_ = 0;
};

}  // namespace

void Codec::advance(Event& event) {
  for_each_id(event, [this](Id id) { highest_ = std::max(highest_, static_cast<Number>(id)); });
  const auto* hint = std::get_if<Hint>(&event);
  if (is(event, Action::Kind::step) || (hint != nullptr && hint->kind == Hint::Kind::iteration))
    floor_ = highest_;
}

void Codec::encode(Event& event, std::string& bytes) {
  Encoder encoder(bytes, floor_);
  encoder.put(static_cast<Number>(event.index()));
  std::visit(encoder, event);
  advance(event);
}

Event Codec::decode(std::string_view bytes) {
  Decoder decoder(bytes, floor_);
  Event event = decoder.event_with(decoder.take_within(0, std::variant_size_v<Event> - 1));
  advance(event);
  return event;
}

}  // namespace membisect::recording
