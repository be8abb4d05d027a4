#include "harness/execution/virtual_gpu/elf_reader.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>

namespace membisect::virtual_gpu {
namespace {

/// Reads only the tables that are asked for: libtorch_cuda.so has a gigabyte.
class ElfFile {
 public:
  explicit ElfFile(const std::filesystem::path& path) : file_(path, std::ios::binary) {
    std::error_code error;
    size_ = std::filesystem::file_size(path, error);
    if (error) size_ = 0;
    const auto header = at<Elf64_Ehdr>(read(0, sizeof(Elf64_Ehdr)), 0);
    if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return;
    sections_ = entries<Elf64_Shdr>(read(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
  }

  std::string section(Elf64_Word type) {
    const auto found = std::ranges::find(sections_, type, &Elf64_Shdr::sh_type);
    return found == sections_.end() ? "" : read(found->sh_offset, found->sh_size);
  }

  /// From the strings that all the dynamic tables share.
  std::string text(std::size_t offset) {
    if (strings_.empty()) {
      const auto symbols = std::ranges::find(sections_, SHT_DYNSYM, &Elf64_Shdr::sh_type);
      if (symbols == sections_.end() || symbols->sh_link >= sections_.size()) return "";
      strings_ = read(sections_[symbols->sh_link].sh_offset, sections_[symbols->sh_link].sh_size);
    }
    return offset < strings_.size() ? strings_.c_str() + offset : "";
  }

  /// Zeros when it lies beyond the bytes.
  template <typename T>
  static T at(const std::string& bytes, std::size_t offset) {
    T value{};
    if (offset + sizeof(T) <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof(T));
    return value;
  }

  template <typename T>
  static std::vector<T> entries(const std::string& bytes) {
    std::vector<T> all(bytes.size() / sizeof(T));
    for (std::size_t index = 0; index < all.size(); ++index) all[index] = at<T>(bytes, index * sizeof(T));
    return all;
  }

 private:
  std::string read(std::uint64_t offset, std::uint64_t size) {
    if (offset > size_ || size > size_ - offset) return "";
    std::string bytes(size, '\0');
    file_.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), static_cast<std::streamsize>(size));
    return bytes;
  }

  std::ifstream file_;
  std::uintmax_t size_ = 0;
  std::vector<Elf64_Shdr> sections_;
  std::string strings_;
};

/// The library and the version that each version number stands for.
std::map<Elf64_Half, Import> needed_versions(ElfFile& file) {
  const std::string table = file.section(SHT_GNU_verneed);
  std::map<Elf64_Half, Import> versions;
  for (std::size_t offset = 0; offset < table.size();) {
    const auto need = ElfFile::at<Elf64_Verneed>(table, offset);
    std::size_t next = offset + need.vn_aux;
    for (int index = 0; index < need.vn_cnt; ++index) {
      const auto version = ElfFile::at<Elf64_Vernaux>(table, next);
      versions[version.vna_other] = {.library = file.text(need.vn_file),
                                     .version = file.text(version.vna_name)};
      next += version.vna_next;
    }
    if (need.vn_next == 0) break;
    offset += need.vn_next;
  }
  return versions;
}

}  // namespace

Linkage read_linkage(const std::filesystem::path& library) {
  ElfFile file(library);
  Linkage linkage;
  for (const auto& entry : ElfFile::entries<Elf64_Dyn>(file.section(SHT_DYNAMIC))) {
    if (entry.d_tag == DT_NEEDED) linkage.needed.push_back(file.text(entry.d_un.d_val));
  }
  auto versions = needed_versions(file);
  const std::string version_numbers = file.section(SHT_GNU_versym);
  const auto symbols = ElfFile::entries<Elf64_Sym>(file.section(SHT_DYNSYM));
  for (std::size_t index = 1; index < symbols.size(); ++index) {
    if (symbols[index].st_shndx != SHN_UNDEF) continue;
    Import import = versions[ElfFile::at<Elf64_Half>(version_numbers, index * sizeof(Elf64_Half))];
    import.name = file.text(symbols[index].st_name);
    import.is_data = ELF64_ST_TYPE(symbols[index].st_info) == STT_OBJECT;
    linkage.imports.push_back(std::move(import));
  }
  return linkage;
}

std::set<std::string> read_exports(const std::filesystem::path& library) {
  ElfFile file(library);
  std::set<std::string> names;
  for (const auto& symbol : ElfFile::entries<Elf64_Sym>(file.section(SHT_DYNSYM))) {
    if (symbol.st_shndx != SHN_UNDEF) names.insert(file.text(symbol.st_name));
  }
  return names;
}

}  // namespace membisect::virtual_gpu
