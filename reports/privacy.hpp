#pragma once

#include <set>
#include <string>
#include <vector>

#include "model/environment.hpp"

namespace membisect {

/// What a bundle must not tell about the person who made it.
struct PrivateFacts {
  std::string working_folder;
  std::string home;
  std::string user;
  std::set<std::string> hosts;
  std::vector<std::pair<std::string, std::string>> variables;  // the secret ones are told by their names
  std::vector<std::string> command;
  std::set<std::string> public_words;  // such as packages' names, which stay even if a host has the same
};

/// Takes folders, names and secrets out of text. What it puts in their place is safe inside any quotes.
class Scrubber {
 public:
  explicit Scrubber(const PrivateFacts& facts);

  std::string operator()(std::string text) const;

 private:
  std::vector<std::string> secrets_;
  std::vector<std::pair<std::string, std::string>> words_;  // each with what stands for it, the longest first
};

}  // namespace membisect
