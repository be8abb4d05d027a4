#pragma once

#include "model/cache_contents.hpp"

namespace membisect {

std::string document_of(const CacheContents& contents);
std::string text_of_cache(const CacheContents& contents);

std::string document_of(const Pruning& pruning);
std::string text_of_pruning(const Pruning& pruning);

}  // namespace membisect
