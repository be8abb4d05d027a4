#pragma once

namespace membisect::probe {

/// From now on, writes down each path that the program reads, lists or looks for.
void start_noting_inputs();

/// Adds the libraries that the loader has opened by itself.
void note_loaded_libraries();

/// Says whether this thread's next listing of a folder is only a search for modules.
void expect_listing(bool is_for_imports);

}  // namespace membisect::probe
