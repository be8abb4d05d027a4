#pragma once

#include <set>
#include <string>
#include <vector>

#include "harness/analysis/secrets/secrets.hpp"

namespace membisect {

/// What a bundle must not tell about the person who made it.
struct PrivateFacts {
  std::string working_folder;
  std::string home;
  std::string user;
  std::set<std::string> hosts;
  Secrets secrets;
  std::set<std::string> public_words;  // such as packages' names, which stay even if a host has the same
  std::set<std::string> source_words;  // the names and literals of the program's source
  std::string data;                    // some of what it may have read: small files, and variables
};

/// Takes folders, names and secrets out of text. What it puts in their place is safe inside any quotes.
class Scrubber {
 public:
  explicit Scrubber(PrivateFacts facts);

  /// For text that is read.
  std::string operator()(const std::string& text) const;

  /// For text that is run: secrets get stand-ins of their own shape.
  [[nodiscard]] std::string runnable(const std::string& text) const;

  /// Takes out only the folders and the names.
  [[nodiscard]] std::string anonymous(std::string text) const;

  /// For what holds the memory: `CACHE["key"]` keeps its key only if the source has it.
  [[nodiscard]] std::string holder(const std::string& text) const;

  [[nodiscard]] const Secrets& secrets() const { return facts_.secrets; }

 private:
  PrivateFacts facts_;
  std::vector<std::pair<std::string, std::string>> words_;  // each with what stands for it, the longest first
};

/// Of what a program printed or raised after `mark`, keeps only the type of an exception.
std::string without_output_after(std::string_view mark, const std::string& text);

/// A line of Python without its comment, and without literals that may be passwords.
std::string quotable(std::string line);

}  // namespace membisect
