#pragma once

#include "bisect/reduce/syntax/runtime_trace.hpp"
#include "bisect/reduce/syntax/tidy.hpp"

namespace membisect::python {

// The ways to make a program smaller. None has to be right: a run decides.

/// False when other edits have left nothing for it to do.
using Edit = std::function<bool(Node& program)>;

/// Edits that are tried all at once, and in halves if that fails.
using Batch = std::vector<Edit>;

struct Plan {
  std::vector<Batch> batches;
  Orphans orphans = Orphans::harmless;

  void add(Edit edit) { batches.push_back({std::move(edit)}); }
};

/// `program` is resolved, and `seen` is of this program or of one that it was edited from.
using Pass = Plan (*)(const Node& program, const RuntimeTrace& seen);

/// An edit of the node with that id.
Edit edit_of(const Node& node, std::function<bool(Node&)> change);

Edit removal_of(const Node& node);

// deletions.cpp
Plan drop_what_never_ran(const Node& program, const RuntimeTrace& seen);
Plan drop_annotations(const Node& program, const RuntimeTrace& seen);
/// Those that the finding's site does not depend on, together.
Plan drop_bystanders(const Node& program, const RuntimeTrace& seen);
/// Each with the statements that only served it.
Plan drop_statements_and_helpers(const Node& program, const RuntimeTrace& seen);
Plan drop_statements(const Node& program, const RuntimeTrace& seen);
Plan unwrap_blocks(const Node& program, const RuntimeTrace& seen);

// values.cpp
Plan fold_constants(const Node& program, const RuntimeTrace& seen);
/// Puts made-up tensors and the like in the place of what was loaded or computed.
Plan synthesize_variables(const Node& program, const RuntimeTrace& seen);
Plan synthesize_operands(const Node& program, const RuntimeTrace& seen);
Plan put_in_stand_ins(const Node& program, const RuntimeTrace& seen);
Plan shrink_numbers(const Node& program, const RuntimeTrace& seen);

// inlining.cpp
Plan inline_functions(const Node& program, const RuntimeTrace& seen);
Plan inline_variables(const Node& program, const RuntimeTrace& seen);
/// Takes off the numbers that kept names apart, where they no longer clash.
Plan restore_names(const Node& program, const RuntimeTrace& seen);

// classes.cpp
Plan dissolve_classes(const Node& program, const RuntimeTrace& seen);

// expressions.cpp
Plan drop_arguments(const Node& program, const RuntimeTrace& seen);
Plan hoist_operands(const Node& program, const RuntimeTrace& seen);

}  // namespace membisect::python
