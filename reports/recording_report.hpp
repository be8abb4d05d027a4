#pragma once

#include "model/recorded.hpp"

namespace membisect {

std::string document_of(const RecordResult& result, const std::string& label);
std::string text_of_record(const std::string& document);

}  // namespace membisect
