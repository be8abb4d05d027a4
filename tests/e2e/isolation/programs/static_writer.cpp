// static_writer FOLDER: changes the files a to f there without the probe, and says how many changes worked.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <initializer_list>

int main(int /*count*/, char** words) {
  if (chdir(words[1]) != 0) return 1;
  int worked = 0;
  for (const bool has_worked :
       {write(open("a", O_WRONLY), "x", 1) == 1, unlink("b") == 0, rename("c", "moved") == 0,
        chmod("d", 0700) == 0, utimensat(AT_FDCWD, "d", nullptr, 0) == 0, truncate("e", 0) == 0,
        open("f", O_RDONLY | O_TRUNC) >= 0, mkdir("folder", 0777) == 0})
    worked += has_worked ? 1 : 0;
  std::printf("%d of 8 worked\n", worked);
}
