#pragma once

#include "model/description.hpp"

namespace membisect {

/// What an ENV's file says, with the ENV's items on top. It has the keys of a resolved environment.
std::string document_of_described(const EnvSpec& spec);

}  // namespace membisect
