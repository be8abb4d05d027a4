#pragma once

namespace membisect::probe {

/// From now on, records which files of the working folder are read, and keeps writes from passing through
/// the links of a copied view into the user's own files.
void start_watching_files();

}  // namespace membisect::probe
