#include "harness/recordings/codegen/emitter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "harness/injected/recording_format/contents.hpp"
#include "harness/injected/recording_format/encoding.hpp"
#include "harness/recordings/codegen/dtypes.hpp"
#include "model/text.hpp"

namespace membisect::recording {
namespace {

using Lines = std::vector<std::string>;

/// A recording may come from anyone, and its words become code.
std::string checked(const std::string& word) {
  if (!std::ranges::all_of(word,
                           [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }))
    throw Unreadable("is damaged: it has a name that no operator has");
  return word;
}

/// Reads the same in both languages.
std::string literal_of(const std::string& text) {
  std::string literal = "\"";
  for (const unsigned char letter : text) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
    literal += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\{:03o}", letter);
  }
  return literal + '"';
}

bool returns_a_list(const Operator& callee) {
  constexpr std::array words{"split",    "chunk",        "unbind", "_foreach", "broadcast_tensors",
                             "meshgrid", "nonzero_numpy"};
  return std::ranges::any_of(words, [&](const char* word) { return contains(callee.name, word); }) ||
         (callee.name == "aten::where" && callee.overload.empty());
}

bool is_tensors(const Value& value) {
  return value.kind == Value::Kind::tensor || value.kind == Value::Kind::wrapped ||
         std::ranges::any_of(value.items, is_tensors);
}

class Emitter {
 public:
  Emitter(const GeneratedProgram& generated, Language language)
      : generated_(generated), is_python_(language == Language::python) {
    constexpr std::array telling{"query",  "key",   "value",   "weight", "bias",
                                 "target", "index", "indices", "mask",   "attn_mask"};
    for (Line line : generated.body) {
      auto* call = std::get_if<Call>(&line.what);
      for (std::size_t at = 0; call != nullptr && at < call->arguments.size(); ++at) {
        const std::string& parameter = generated.operators.at(call->callee).parameters.at(at);
        if (std::ranges::count(telling, parameter) > 0)
          for_each_id(call->arguments[at], [&](Id id) { stems_.emplace(id, parameter); });
      }
    }
  }

  GeneratedText write(bool is_repeated) {
    GeneratedText text;
    for (const Likeness& tensor : generated_.setup) text.setup.push_back(statement(tensor) + pick("", ";"));
    auto end = generated_.body.end();
    while (!is_repeated && end != generated_.body.begin() && is_drop(end[-1])) --end;
    for (auto line = generated_.body.begin(); line != end; ++line) add(*line, text.body);
    enter({}, text.body);
    if (is_repeated) {
      for (const Id id : generated_.kept)
        text.body.push_back(pick("kept.append(", "kept.push_back(") + name(id) + pick(")", ");"));
      for (const auto& [id, successor] : generated_.carried)
        text.body.push_back(name(id) + " = " + name(successor) + pick("", ";"));
      if (!generated_.kept.empty()) text.setup.push_back(pick("kept = []", "std::vector<at::Tensor> kept;"));
    }
    Lines all;
    for (const auto& [id, word] : names_) all.push_back(word);
    if (!is_python_ && !all.empty()) text.setup.insert(text.setup.begin(), "at::Tensor " + join(all) + ";");
    return text;
  }

 private:
  static bool is_drop(const Line& line) {
    return std::holds_alternative<Action>(line.what) &&
           std::get<Action>(line.what).kind == Action::Kind::drop;
  }

  [[nodiscard]] std::string pick(const std::string& python, const std::string& cpp) const {
    return is_python_ ? python : cpp;
  }
  [[nodiscard]] std::string truth(bool value) const {
    return value ? pick("True", "true") : pick("False", "false");
  }
  [[nodiscard]] std::string list(const Lines& items) const {
    return pick("[", "{") + join(items) + pick("]", "}");
  }

  [[nodiscard]] std::string dtype(Number number) const {
    return pick(std::string("torch.") + dtype_named(number).in_python,
                std::string("at::k") + dtype_named(number).in_cpp);
  }

  const std::string& name(Id id) {
    if (!names_.contains(id)) {
      const std::string stem = stems_.contains(id) ? stems_.at(id) : "x";
      const int number = ++counts_[stem];
      names_[id] = number == 1 ? stem : stem + std::to_string(number);
    }
    return names_[id];
  }

  void enter(const Modes& modes, Lines& lines) {
    if (modes == modes_) return;
    if (!is_python_ && modes_ != Modes{}) lines.emplace_back("}");
    modes_ = modes;
    Lines guards;
    if (!modes.has_grad) guards.push_back(pick("torch.no_grad()", "at::NoGradGuard no_grad;"));
    for (const auto& [device, type] :
         {std::pair("cpu", modes.cpu_autocast), std::pair("cuda", modes.cuda_autocast)}) {
      if (type >= 0)
        guards.push_back(pick(fmt::format(R"(torch.autocast("{}", {}))", device, dtype(type)),
                              fmt::format(R"(Autocast on_{0}("{0}", {1});)", device, dtype(type))));
    }
    if (!guards.empty()) lines.push_back(pick("with " + join(guards) + ":", "{ " + join(guards, " ")));
  }

  void add(const Line& line, Lines& lines) {
    const bool follows_drop = std::exchange(was_drop_, is_drop(line));
    if (was_drop_ && follows_drop && is_python_)
      return void(lines.back() += ", " + name(std::get<Action>(line.what).id));
    if (std::holds_alternative<Call>(line.what) || std::holds_alternative<Backward>(line.what))
      enter(line.modes, lines);
    if (const auto* tensor = std::get_if<Likeness>(&line.what); tensor != nullptr && tensor->is_copied)
      enter({}, lines);
    lines.push_back((modes_ == Modes{} ? "" : pick("    ", "  ")) +
                    std::visit([this](const auto& what) { return statement(what); }, line.what) +
                    pick("", ";"));
  }

  std::string statement(const Likeness& tensor) {
    const Shape& shape = tensor.shape;
    Lines sizes;
    for (const Number size : shape.sizes) sizes.push_back(std::to_string(size));
    const bool is_mask = tensor.contents && (shape.dtype == boolean || dtype_named(shape.dtype).is_floating);
    std::string options =
        shape.dtype == float32 && !is_mask ? "" : pick(", dtype=", ", ") + dtype(shape.dtype);
    if (shape.device != on_cpu)
      options = pick(options + R"(, device="cuda")",
                     fmt::format(", at::device(at::kCUDA).dtype({})", dtype(shape.dtype)));
    std::string made = pick("torch.", "at::") + (dtype_named(shape.dtype).is_floating ? "randn(" : "zeros(") +
                       list(sizes) + options + ")";
    if (const auto& contents = tensor.contents; is_mask) {
      made = fmt::format(
          "{}arange({}).ge({}).view({}).to({}){}", pick("torch.", "at::"),
          std::reduce(shape.sizes.begin(), shape.sizes.end(), std::uint64_t{1}, std::multiplies()),
          contents->count_of_least, list(sizes), dtype(shape.dtype), shape.device == on_cpu ? "" : ".cuda()");
    } else if (contents && contents->sum >= 0 && shape.sizes.size() == 1 && shape.sizes[0] >= 0 &&
               shape.sizes[0] <= 4096) {
      Lines counts;
      for (const Number count : values_like(*contents, shape.sizes[0]))
        counts.push_back(std::to_string(count));
      made = pick("torch.", "at::") + "tensor(" + list(counts) + options + ")";
    } else if (contents) {
      made = fmt::format("{}randint({}, {}, {}{})", pick("torch.", "at::"),
                         contents->least < 0 ? contents->next : contents->least,
                         std::min(contents->most, INT64_MAX - 1) + 1, list(sizes), options);
    } else if (shape.strides.size() == 4 && shape.strides[1] == 1 && shape.strides[3] == shape.sizes.at(1) &&
               shape.strides[3] > 1) {
      made += pick(".to(memory_format=torch.channels_last)", ".contiguous(at::MemoryFormat::ChannelsLast)");
    }
    return name(tensor.id) + " = " + made + (tensor.requires_grad ? ".requires_grad_()" : "") +
           (tensor.is_copied ? ".clone()" : "");
  }

  [[nodiscard]] std::string real(double number) const {
    if (std::isfinite(number))
      return fmt::format("{}", number) +
             (contains(fmt::format("{}", number), ".") || contains(fmt::format("{}", number), "e") ? ""
                                                                                                   : ".0");
    return pick(fmt::format(R"(float("{}"))", number), fmt::format(R"(std::stod("{}"))", number));
  }

  [[nodiscard]] std::string integer(Number number, const std::string& parameter) const {
    constexpr std::array formats{"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"};
    if (parameter == "dtype") return dtype(number);
    if (is_python_ && parameter == "layout" && number == 0) return "torch.strided";
    if (is_python_ && parameter == "memory_format" && static_cast<std::size_t>(number) < formats.size())
      return std::string("torch.") + formats.at(number);
    return std::to_string(number);
  }

  std::string argument(const Value& value, const std::string& parameter, const std::string& callee) {
    using Kind = Value::Kind;
    Lines items;
    for (const Value& item : value.items) items.push_back(argument(item, "", callee));
    switch (value.kind) {
      case Kind::boolean:
        return truth(value.number != 0);
      case Kind::integer:
        return integer(value.number, parameter);
      case Kind::real:
        return real(value.real);
      case Kind::complex:
        return pick("complex(", "c10::complex<double>(") + join(items) + ")";
      case Kind::text:
        return literal_of(value.text);
      case Kind::device:
        return pick("", "at::Device(") + (value.number == on_cpu ? R"("cpu")" : R"("cuda")") + pick("", ")");
      case Kind::tensor:
        return name(value.tensor);
      case Kind::wrapped:
        return pick(join(items), "wrapped(" + join(items) + ")");
      case Kind::list:
        return pick("", type_of_list(value, parameter, callee)) + list(items);
      default:
        return pick("None", "c10::nullopt");
    }
  }

  static std::string type_of_list(const Value& list, const std::string& parameter,
                                  const std::string& callee) {
    if (parameter == "indices" && contains(callee, "index")) return "c10::List<c10::optional<at::Tensor>>";
    if (is_tensors(list)) return "std::vector<at::Tensor>";
    if (parameter == "scalars") return "std::vector<at::Scalar>";
    const Value::Kind kind = list.items.empty() ? Value::Kind::integer : list.items[0].kind;
    return kind == Value::Kind::real      ? "std::vector<double>"
           : kind == Value::Kind::boolean ? "c10::List<bool>"
                                          : "std::vector<int64_t>";
  }

  std::string statement(const Call& call) {
    const Operator& callee = generated_.operators.at(call.callee);
    Lines in_order;
    Lines by_name;
    for (std::size_t at = 0; at < call.arguments.size(); ++at) {
      const Value& value = call.arguments[at];
      const std::string parameter = checked(callee.parameters.at(at));
      if (value.kind == Value::Kind::omitted || (parameter == "pin_memory" && value.number == 0) ||
          (parameter == "layout" && value.number == 0 && callee.overload != "dtype_layout"))
        continue;
      const std::string text = argument(value, parameter, callee.name);
      const bool may_lead =
          at == 0 || parameter == "from" || (is_tensors(value) && !contains(callee.overload, "out"));
      if (may_lead && in_order.size() == at)
        in_order.push_back(text);
      else
        by_name.push_back(pick(parameter + "=" + text, fmt::format(R"({{"{}", {}}})", parameter, text)));
    }
    Lines results;
    for (const Output& output : call.outputs) results.push_back(name(output.id));
    const std::string function = checked(callee.name.substr(callee.name.find("::") + 2)) +
                                 (callee.overload.empty() ? "" : "." + checked(callee.overload));
    if (!is_python_) {
      for (std::string& result : results) result.insert(0, "&");
      return fmt::format(R"(aten({}, "{}", {}, {}))", list(results), function, list(in_order), list(by_name));
    }
    in_order.insert(in_order.end(), by_name.begin(), by_name.end());
    std::string made = fmt::format("torch.ops.aten.{}({})", function, join(in_order));
    if (results.empty() || (results.size() == 1 && callee.name.ends_with('_'))) return made;
    return join(results) + (results.size() == 1 && returns_a_list(callee) ? ", = " : " = ") + made;
  }

  std::string statement(const Backward& backward) {
    Lines sums;
    for (const Id root : backward.roots) sums.push_back(name(root) + ".sum()");
    const std::string root = sums.size() == 1 ? sums[0] : "(" + join(sums, " + ") + ")";
    const std::string retains = truth(backward.retains_graph);
    const std::string creates = truth(backward.creates_graph);
    if (backward.accumulates && !backward.retains_graph) return root + ".backward()";
    if (backward.accumulates)
      return fmt::format("{}.backward({}, {}, {})", root, pick("None", "{}"), retains, creates);
    Lines inputs;
    for (const Id input : backward.inputs) inputs.push_back(name(input));
    Lines results;
    for (const Output& result : backward.results) results.push_back(pick("", "&") + name(result.id));
    return pick(fmt::format("{} = torch.autograd.grad({}, {}, None, {}, {}, allow_unused=True)",
                            list(results), root, list(inputs), retains, creates),
                fmt::format("assign({}, torch::autograd::grad({{{}}}, {}, {{}}, {}, {}, true))",
                            list(results), root, list(inputs), retains, creates));
  }

  std::string statement(const SetGradient& assignment) {
    return name(assignment.of) + pick(".grad = ", ".mutable_grad() = ") +
           (assignment.gradient == Id::none ? pick("None", "at::Tensor()") : name(assignment.gradient));
  }

  std::string statement(const Action& action) {
    if (action.kind == Action::Kind::empty_cache) return pick("torch.cuda.empty_cache()", "empty_cache()");
    if (action.kind == Action::Kind::drop)
      return pick("del " + name(action.id), name(action.id) + ".reset()");
    return fmt::format("{}.requires_grad_({})", name(action.id),
                       truth(action.kind == Action::Kind::require_grad));
  }

  [[nodiscard]] std::string statement(const Setting& setting) const {
    constexpr std::array<std::pair<const char*, const char*>, 8> switches{
        {{"backends.cuda.enable_flash_sdp({})", "setSDPUseFlash({})"},
         {"backends.cuda.enable_mem_efficient_sdp({})", "setSDPUseMemEfficient({})"},
         {"backends.cuda.enable_math_sdp({})", "setSDPUseMath({})"},
         {"backends.cuda.enable_cudnn_sdp({})", "setSDPUseCuDNN({})"},
         {"backends.cudnn.enabled = {}", "setUserEnabledCuDNN({})"},
         {"backends.cudnn.benchmark = {}", "setBenchmarkCuDNN({})"},
         {"backends.mkldnn.enabled = {}", "setUserEnabledMkldnn({})"},
         {"use_deterministic_algorithms({}, warn_only=True)", "setDeterministicAlgorithms({}, true)"}}};
    const auto [python, cpp] = switches.at(static_cast<std::size_t>(setting.kind) -
                                           static_cast<std::size_t>(Setting::Kind::flash_attention));
    return pick("torch.", "at::globalContext().") +
           fmt::format(fmt::runtime(pick(python, cpp)), truth(setting.value != 0));
  }

  const GeneratedProgram& generated_;
  bool is_python_;
  std::map<Id, std::string> stems_;
  std::map<std::string, int> counts_;
  std::map<Id, std::string> names_;
  Modes modes_;
  bool was_drop_ = false;
};

}  // namespace

GeneratedText text_of(const GeneratedProgram& generated, Language language, bool is_repeated) {
  return Emitter(generated, language).write(is_repeated);
}

}  // namespace membisect::recording
