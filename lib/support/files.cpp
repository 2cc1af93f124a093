#include "support/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/filereadstream.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <utility>

#include "support/errors.hpp"

namespace sdpa {
namespace {

constexpr std::size_t checked_start = 1 << 18;

template <typename Bytes>
std::string decode(Bytes& bytes, const std::string& origin, std::int64_t byte_limit,
                   const StartCheck& check) {
  using namespace rapidjson;
  struct Text {
    void Put(char letter) {
      all.push_back(letter);
    }  // NOLINT(readability-identifier-naming): RapidJSON calls it.
    std::string all;
  } text;
  AutoUTFInputStream<unsigned, Bytes> characters(bytes);
  for (bool is_checked = !check; characters.Peek() != 0;) {
    const std::size_t before = text.all.size();
    if (!Transcoder<AutoUTF<unsigned>, UTF8<>>::Transcode(characters, text)) {
      const std::string word = printable(shell_word(origin));
      throw InputError(
          fmt::format("{}: line {} is not {}. If it is text in a code page, such as WINDOWS-1252 or "
                      "WINDOWS-1251, convert it with "
                      "that page's name:\n  iconv -f WINDOWS-1252 -t UTF-8 {} > converted",
                      printable(origin), std::ranges::count(text.all.substr(0, before), '\n') + 1,
                      characters.GetType() == kUTF8 ? "UTF-8" : "valid Unicode", word));
    }
    if (std::ssize(text.all) > byte_limit)
      throw InputError(
          fmt::format("{}: larger than the limit of {} MiB", printable(origin), byte_limit >> 20));
    if (!is_checked && text.all.size() >= checked_start) {
      is_checked = true;
      check(text.all);
    }
  }
  // The streams give a zero at their end too, and then stand still.
  const std::size_t end = bytes.Tell();
  bytes.Take();
  if (bytes.Tell() != end) throw InputError(printable(origin) + ": not a text file: it holds a zero byte");
  return std::move(text.all);
}

std::string read_text(FILE* opened, const std::filesystem::path& path, std::int64_t byte_limit,
                      const StartCheck& check) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(opened, std::fclose);
  if (!file) throw_file_error("read", path);
  std::array<char, 65536> block;
  rapidjson::FileReadStream bytes(file.get(), block.data(), block.size());
  std::string text = decode(bytes, path, byte_limit, check);
  if (std::ferror(file.get()) != 0) throw_file_error("read", path);
  return text;
}

}  // namespace

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void throw_file_error(std::string_view action, const std::filesystem::path& path) {
  const std::string reason = std::strerror(errno);
  throw InputError(fmt::format("cannot {} {}: {}", action, printable(path.string()), reason));
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

std::string decode_text(std::string_view bytes, std::string_view origin) {
  rapidjson::MemoryStream stream(bytes.data(), bytes.size());
  return decode(stream, std::string(origin), INT64_MAX, {});
}

std::string read_text_file(const std::filesystem::path& path, std::int64_t byte_limit,
                           const StartCheck& check) {
  return read_text(std::fopen(path.c_str(), "rbe"), path, byte_limit, check);
}

std::string read_standard_input(std::int64_t byte_limit) {
  return read_text(fdopen(dup(STDIN_FILENO), "rb"), "standard input", byte_limit, {});
}

void replace_file(const std::filesystem::path& path, std::string_view content) {
  // Renaming onto a pipe or a device, such as /dev/stdout, would put a plain file in its place.
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored) || std::filesystem::is_symlink(path, ignored)) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!file || !write_all(file.get(), content)) throw_file_error("write", path);
    return;
  }
  const std::filesystem::path draft = path.parent_path() / ("." + path.filename().string() + ".part");
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (struct stat old{}; file && stat(path.c_str(), &old) == 0) fchmod(file.get(), old.st_mode & 07777);
  if (file && write_all(file.get(), content) && fsync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  throw_file_error("write", path);
}

}  // namespace sdpa
