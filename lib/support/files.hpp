// Whole files. Failures are InputErrors that name the file and the system's reason.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace sdpa {

/// Given the start of a long file's text. It throws for the wrong kind of file, before the rest is read.
using StartCheck = std::function<void(std::string_view start)>;

/// As UTF-8 without a byte-order mark, from UTF-8, UTF-16 or UTF-32. Pipes work too.
std::string read_text_file(const std::filesystem::path& path, std::int64_t byte_limit = INT64_MAX,
                           const StartCheck& check = {});
/// The same. It may be a socket, which no path opens.
std::string read_standard_input(std::int64_t byte_limit);
/// The same from memory; `origin` names the bytes in a message.
std::string decode_text(std::string_view bytes, std::string_view origin);

/// A reader, or a crash, sees the old content or the new, never a part. The file keeps its permissions.
void replace_file(const std::filesystem::path& path, std::string_view content);

/// Writes everything; false with errno set if it cannot.
bool write_all(int descriptor, std::string_view bytes);
/// "cannot `action` `path`: " and errno's text.
[[noreturn]] void throw_file_error(std::string_view action, const std::filesystem::path& path);

/// Owns a file descriptor; negative is none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

}  // namespace sdpa
