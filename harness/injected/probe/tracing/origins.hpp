#pragma once

#include <cstdint>

#include "harness/injected/probe/tracing/line_tracer.hpp"
#include "model/block_role.hpp"

namespace membisect::probe {

// An origin is all that is known of a block as it is allocated: the user's line, the library's, the module,
// the operator, the tensor's type, and maybe a native stack. Blocks are counted by origin and role.

/// Those below `most_sites` stand for that site alone, for when there is no room for more.
using Origin = std::uint32_t;
constexpr int origin_bits = 17;

Origin current_origin(std::size_t block_size, bool with_native_stack);

/// The same origin beneath another of the user's lines.
Origin moved_to(Site site, Origin origin);

Site site_of(Origin origin);
bool is_tensor_of_forward_pass(Origin origin);

/// A negative `bytes` takes one block away.
void count_block(Origin origin, BlockRole role, std::int64_t bytes);

/// Remembers what each origin has now, so that its gain can be told later.
void mark_origins();

/// False if it has one already.
bool needs_holder(Origin origin);
void name_holder(Origin origin, const char* holder);

/// Gives a name to the code object of a module's `forward`.
void name_module(const void* code, const char* name);

/// Records the origins that matter to a peak of `bytes`, or to a gain of `bytes`. It allocates nothing.
void record_origins(std::int64_t bytes, bool is_peak, bool has_roles);

void restart_origins_after_fork();

}  // namespace membisect::probe
