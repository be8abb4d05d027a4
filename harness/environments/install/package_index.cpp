#include "harness/environments/install/package_index.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "harness/util/files.hpp"
#include "harness/util/installation.hpp"
#include "harness/util/interrupt.hpp"
#include "model/environment.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// The version in the name of one of the package's wheels or source archives.
void add_version_of(std::string_view file, const std::string& package, std::set<std::string>& versions) {
  std::size_t dash = std::string_view::npos;
  if (file.ends_with(".whl")) {
    dash = file.find('-');
    file = file.substr(0, file.find('-', dash + 1));
  }
  for (const std::string_view ending : {".tar.gz", ".zip"}) {
    if (!file.ends_with(ending)) continue;
    file.remove_suffix(ending.size());
    dash = file.rfind('-');
  }
  if (dash != std::string_view::npos && package_factor(file.substr(0, dash)) == package)
    versions.emplace(file.substr(dash + 1));
}

std::string without_credentials(const std::string& url) {
  const std::size_t host = url.find("://") + 3;
  const std::size_t at = url.rfind('@', url.find('/', host));
  return at == std::string::npos ? url : url.substr(0, host) + url.substr(at + 1);
}

std::size_t keep_bytes(char* bytes, std::size_t /*one*/, std::size_t size, void* page) {
  static_cast<std::string*>(page)->append(bytes, size);
  return size;
}

int stop_on_interrupt(void* /*data*/, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/,
                      curl_off_t /*unused*/) {
  return is_interrupted() ? 1 : 0;
}

using Transfer = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

Transfer transfer_of(const std::string& url) {
  Transfer curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_USERAGENT, "membisect");
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_NETRC, static_cast<long>(CURL_NETRC_OPTIONAL));
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, 180L);
  curl_easy_setopt(curl.get(), CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFOFUNCTION, stop_on_interrupt);
  // A release's libcurl knows only where the system that built it keeps them.
  if (const auto certificates = certificates_file())
    curl_easy_setopt(curl.get(), CURLOPT_CAINFO, certificates->c_str());
  return curl;
}

/// Empty when the index does not have the page.
std::string download(const std::string& url) {
  const Transfer curl = transfer_of(url);
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Accept: application/vnd.pypi.simple.v1+json, text/html;q=0.1"),
      curl_slist_free_all);
  std::string page;
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_ACCEPT_ENCODING, "");
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, keep_bytes);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &page);

  std::string problem;
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::this_thread::sleep_for(std::chrono::seconds(attempt));
    page.clear();
    const CURLcode code = curl_easy_perform(curl.get());
    throw_if_interrupted();
    long status = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_OK && status == 200) return page;
    // Indexes served from a bucket, PyTorch's among them, answer 403 for a package that they do not have.
    if (code == CURLE_OK && (status == 404 || status == 403)) return "";
    problem = code == CURLE_OK ? fmt::format("HTTP status {}", status) : curl_easy_strerror(code);
  }
  throw Failure(
      fmt::format("cannot list releases at {}: {}; check the network and the index settings (credentials go "
                  "in the URL or in ~/.netrc)",
                  without_credentials(url), problem));
}

std::vector<std::string> versions_at(std::string place, const std::string& package) {
  if (place.starts_with("file://")) place.erase(0, std::string_view("file://").size());
  if (contains(place, "://")) return versions_on_page(download(place), package);
  for (const fs::path& file : {fs::path(place), fs::path(place) / "index.html"}) {
    if (const auto page = try_read_file(file)) return versions_on_page(*page, package);
  }
  std::set<std::string> versions;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(place, absent))
    add_version_of(entry.path().filename().string(), package, versions);
  return {versions.begin(), versions.end()};
}

}  // namespace

std::vector<std::string> versions_on_page(std::string_view page, const std::string& package) {
  std::set<std::string> versions;
  if (const auto json = nlohmann::json::parse(page, nullptr, false); json.is_object()) {
    for (const auto& file : json.value("files", nlohmann::json::array())) {
      // A yanked file has true here, or the reason.
      const auto yanked = file.value("yanked", nlohmann::json());
      if (yanked.is_null() || yanked == false) add_version_of(file.value("filename", ""), package, versions);
    }
  } else {
    for (std::size_t end = page.find("</a>"); end != std::string_view::npos;
         end = page.find("</a>", end + 1)) {
      const std::string_view anchor = page.substr(0, end).substr(std::min(page.rfind("<a", end), end));
      const std::string_view file = trimmed(anchor.substr(anchor.find_last_of(">/") + 1));
      if (!contains(anchor, "data-yanked")) add_version_of(file, package, versions);
    }
  }
  return {versions.begin(), versions.end()};
}

std::optional<Bytes> size_at(std::string place) {
  if (place.starts_with("file://")) place.erase(0, std::string_view("file://").size());
  if (!contains(place, "://")) {
    std::error_code absent;
    const auto size = static_cast<Bytes>(fs::file_size(place, absent));
    return absent ? std::nullopt : std::optional(size);
  }
  const Transfer curl = transfer_of(place);
  curl_easy_setopt(curl.get(), CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_off_t size = -1;
  if (curl_easy_perform(curl.get()) == CURLE_OK)
    curl_easy_getinfo(curl.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
  throw_if_interrupted();
  return size < 0 ? std::nullopt : std::optional<Bytes>(size);
}

std::vector<std::string> list_versions(const Indexes& indexes, const std::string& package) {
  std::vector<std::string> ordered = indexes.extra;
  if (!indexes.main.empty()) ordered.push_back(indexes.main);
  std::vector<std::string> versions;
  for (const std::string& index : ordered) {
    if (versions.empty())
      versions =
          versions_at(fmt::format("{}{}{}/", index, index.ends_with('/') ? "" : "/", package), package);
  }
  for (const std::string& place : indexes.find_links) {
    const auto more = versions_at(place, package);
    versions.insert(versions.end(), more.begin(), more.end());
  }
  return versions;
}

}  // namespace membisect
