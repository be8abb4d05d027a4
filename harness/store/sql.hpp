#pragma once

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>
#include <fmt/format.h>

#include "model/errors.hpp"

namespace membisect {

/// Runs `work` with the write environment held from the start, so that two writers wait in turn and never
/// deadlock.
auto writing(SQLite::Database& database, const auto& work) {
  try {
    database.exec("BEGIN IMMEDIATE");
    auto result = work();
    database.exec("COMMIT");
    return result;
  } catch (const SQLite::Exception& error) {
    database.tryExec("ROLLBACK");
    throw Failure(fmt::format("cannot write to {}: {}; free some disk, or choose another folder with --state",
                              database.getFilename(), error.what()));
  }
}

/// Runs one statement, and returns the number of rows that it changed.
int execute(SQLite::Database& database, const char* sql, const auto&... values) {
  SQLite::Statement statement(database, sql);
  SQLite::bind(statement, values...);
  return statement.exec();
}

}  // namespace membisect
