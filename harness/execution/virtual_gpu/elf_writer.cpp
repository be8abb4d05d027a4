#include "harness/execution/virtual_gpu/elf_writer.hpp"

#include <elf.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

namespace membisect::virtual_gpu {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t stub_size = 32;
constexpr std::size_t data_size = 256;

// The symbols before the library's own, and the slots that the loader fills with the addresses of the last
// two.
constexpr std::array<const char*, 3> imported{"", "membisect_refuse", "membisect_create_handle"};
constexpr std::size_t refuse_slot = 0;
constexpr std::size_t create_handle_slot = 8;
constexpr std::size_t slots_size = 16;

/// A growing file, in which an offset is also an address.
struct ElfImage {
  std::string bytes;

  std::size_t align(std::size_t unit) {
    bytes.resize((bytes.size() + unit - 1) / unit * unit);
    return bytes.size();
  }

  template <typename T>
  void add(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  template <typename T>
  std::size_t add_table(const std::vector<T>& table) {
    const std::size_t start = align(alignof(T));
    for (const T& entry : table) add(entry);
    return start;
  }

  /// An instruction that ends with an address relative to its own end.
  void add_relative(std::string_view opcode, std::size_t target) {
    bytes += opcode;
    add(static_cast<std::int32_t>(target - (bytes.size() + 4)));
  }
};

class Strings {
 public:
  Elf64_Word offset_of(const std::string& text) {
    const auto [entry, is_new] = offsets_.try_emplace(text, bytes_.size());
    if (is_new) bytes_.append(text.c_str(), text.size() + 1);
    return entry->second;
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_ = std::string(1, '\0');
  std::map<std::string, Elf64_Word> offsets_{{"", 0}};
};

std::uint32_t gnu_hash(const std::string& name) {
  std::uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  return hash;
}

std::uint32_t elf_hash(const std::string& name) {
  std::uint32_t hash = 0;
  for (const unsigned char letter : name) {
    hash = (hash << 4) + letter;
    hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
  }
  return hash;
}

/// Also sorts the names into the order that the table demands of the symbols.
std::size_t add_hash_table(ElfImage& image, std::vector<std::string>& names) {
  constexpr std::uint32_t second_bit_shift = 6;
  const auto size = static_cast<std::uint32_t>(std::bit_ceil(names.size() / 4 + 1));
  const auto bucket_of = [&](const std::string& name) { return gnu_hash(name) % size; };
  std::ranges::stable_sort(names, {}, bucket_of);
  std::vector<std::uint64_t> filter(size);
  std::vector<std::uint32_t> buckets(size);
  std::vector<std::uint32_t> chains;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const std::uint32_t hash = gnu_hash(names[index]);
    filter[hash / 64 % size] |= 1ULL << hash % 64 | 1ULL << (hash >> second_bit_shift) % 64;
    if (buckets[hash % size] == 0) buckets[hash % size] = imported.size() + index;
    const bool is_last = index + 1 == names.size() || bucket_of(names[index + 1]) != hash % size;
    chains.push_back(is_last ? hash | 1U : hash & ~1U);
  }
  const std::size_t start = image.align(8);
  image.add(std::array<std::uint32_t, 4>{size, imported.size(), size, second_bit_shift});
  image.add_table(filter);
  image.add_table(buckets);
  image.add_table(chains);
  return start;
}

/// The first is the file's own name, and they are numbered from 1.
std::size_t add_versions(ElfImage& image, Strings& strings, const std::vector<std::string>& versions) {
  const std::size_t start = image.align(8);
  for (std::size_t index = 0; index < versions.size(); ++index) {
    constexpr Elf64_Word size = sizeof(Elf64_Verdef) + sizeof(Elf64_Verdaux);
    image.add(Elf64_Verdef{.vd_version = VER_DEF_CURRENT,
                           .vd_flags = static_cast<Elf64_Half>(index == 0 ? VER_FLG_BASE : 0),
                           .vd_ndx = static_cast<Elf64_Half>(index + 1),
                           .vd_cnt = 1,
                           .vd_hash = elf_hash(versions[index]),
                           .vd_aux = sizeof(Elf64_Verdef),
                           .vd_next = index + 1 < versions.size() ? size : 0});
    image.add(Elf64_Verdaux{.vda_name = strings.offset_of(versions[index])});
  }
  return start;
}

void add_code(ElfImage& image, Behaviour behaviour, std::size_t name, int error, std::size_t slots) {
  if (behaviour == Behaviour::Succeed) {
    image.bytes += "\x31\xc0\xc3";  // xor eax, eax; ret
  } else if (behaviour == Behaviour::CreateHandle) {
    image.add_relative("\xff\x25", slots + create_handle_slot);  // jmp [slot]
  } else {
    image.add_relative("\x48\x8d\x3d", name);  // lea rdi, [name]
    image.bytes += '\xbe';                     // mov esi, error
    image.add(std::int32_t{error});
    image.add_relative("\xff\x25", slots + refuse_slot);
  }
}

Elf64_Phdr segment(Elf64_Word type, Elf64_Word flags, std::size_t start, std::size_t end) {
  return {type, flags, start, start, start, end - start, end - start, type == PT_LOAD ? page : 8};
}

struct Headers {
  Elf64_Ehdr file{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                  .e_type = ET_DYN,
                  .e_machine = EM_X86_64,
                  .e_version = EV_CURRENT,
                  .e_phoff = sizeof(Elf64_Ehdr),
                  .e_ehsize = sizeof(Elf64_Ehdr),
                  .e_phentsize = sizeof(Elf64_Phdr),
                  .e_phnum = 4};
  std::array<Elf64_Phdr, 4> segments;
};

}  // namespace

std::string link_stubs(const std::string& soname, const StubLibrary& library) {
  ElfImage image;
  Strings strings;
  image.add(Headers{});

  std::vector<std::string> names;
  names.reserve(library.stubs.size());
  for (const auto& [name, stub] : library.stubs) names.push_back(name);
  std::vector<std::string> versions{soname};
  versions.insert(versions.end(), library.versions.begin(), library.versions.end());
  const std::size_t hash_table = add_hash_table(image, names);
  const std::size_t version_table = add_versions(image, strings, versions);
  for (const char* name : imported) strings.offset_of(name);
  for (const std::string& name : names) strings.offset_of(name);
  const Elf64_Word needed = strings.offset_of(device_library);
  const std::size_t string_table = image.bytes.size();
  image.bytes += strings.bytes();

  // The code, and after it, on a page of its own, all that is writable.
  const std::size_t code = image.align(stub_size);
  const std::size_t slots = (code + names.size() * stub_size + page - 1) / page * page;
  std::size_t data_end = slots + slots_size;
  std::vector<Elf64_Sym> symbols(1);
  for (const char* name : {imported[1], imported[2]}) {
    symbols.push_back({.st_name = strings.offset_of(name), .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC)});
  }
  std::vector<Elf64_Half> version_numbers{VER_NDX_LOCAL, VER_NDX_GLOBAL, VER_NDX_GLOBAL};
  for (const std::string& name : names) {
    const Stub& stub = library.stubs.at(name);
    // There are no sections, but the loader takes section 0 to mean "undefined".
    Elf64_Sym symbol{.st_name = strings.offset_of(name), .st_shndx = 1};
    if (stub.behaviour == Behaviour::Data) {
      symbol.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT);
      symbol.st_value = data_end;
      data_end += data_size;
    } else {
      symbol.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC);
      symbol.st_value = image.align(stub_size);
      add_code(image, stub.behaviour, string_table + symbol.st_name, library.error, slots);
    }
    symbols.push_back(symbol);
    const auto version = std::find(versions.begin() + 1, versions.end(), stub.version);
    version_numbers.push_back(version == versions.end() ? VER_NDX_GLOBAL : version - versions.begin() + 1);
  }
  image.bytes.resize(data_end);

  const std::size_t symbol_table = image.add_table(symbols);
  const std::size_t version_number_table = image.add_table(version_numbers);
  const std::size_t relocations =
      image.add_table<Elf64_Rela>({{slots + refuse_slot, ELF64_R_INFO(1, R_X86_64_GLOB_DAT), 0},
                                   {slots + create_handle_slot, ELF64_R_INFO(2, R_X86_64_GLOB_DAT), 0}});
  const std::size_t dynamic = image.add_table<Elf64_Dyn>({{DT_NEEDED, {needed}},
                                                          {DT_SONAME, {strings.offset_of(soname)}},
                                                          {DT_GNU_HASH, {hash_table}},
                                                          {DT_STRTAB, {string_table}},
                                                          {DT_STRSZ, {strings.bytes().size()}},
                                                          {DT_SYMTAB, {symbol_table}},
                                                          {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                                          {DT_RELA, {relocations}},
                                                          {DT_RELASZ, {2 * sizeof(Elf64_Rela)}},
                                                          {DT_RELAENT, {sizeof(Elf64_Rela)}},
                                                          {DT_VERSYM, {version_number_table}},
                                                          {DT_VERDEF, {version_table}},
                                                          {DT_VERDEFNUM, {versions.size()}},
                                                          {DT_NULL, {0}}});

  const Headers headers{.segments = {segment(PT_LOAD, PF_R | PF_X, 0, slots),
                                     segment(PT_LOAD, PF_R | PF_W, slots, image.bytes.size()),
                                     segment(PT_DYNAMIC, PF_R | PF_W, dynamic, image.bytes.size()),
                                     segment(PT_GNU_STACK, PF_R | PF_W, 0, 0)}};
  std::memcpy(image.bytes.data(), &headers, sizeof(headers));
  return image.bytes;
}

}  // namespace membisect::virtual_gpu
