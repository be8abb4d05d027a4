#pragma once

#include <string>

#include "model/inspection.hpp"

namespace membisect {

std::string document_of(const Inspection& inspection, const std::string& file);
std::string text_of_inspection(const std::string& document);

}  // namespace membisect
