#pragma once

#include "model/search_plan.hpp"

namespace membisect {

std::string document_of(const SearchPlan& plan, const std::string& good_label, const std::string& bad_label);
std::string text_of_search_plan(const SearchPlan& plan);

}  // namespace membisect
