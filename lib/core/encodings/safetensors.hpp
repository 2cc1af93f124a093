// The safetensors format: an 8-byte length, a JSON header, then the tensors' bytes.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sdpa/tensor.hpp"
#include "support/files.hpp"

namespace sdpa {

struct StoredTensor {
  DType dtype = DType::float32;
  std::vector<std::int64_t> shape;
  std::string_view bytes;  ///< Not aligned.
};

/// An index of a file's content. A tensor of a type that is not a DType is an error only if it is asked for.
class Safetensors {
 public:
  /// `content` must outlive this. Throws an InputError that starts with `origin`.
  Safetensors(std::string_view content, std::string origin);

  /// Null if there is none of that name.
  const StoredTensor* find(std::string_view name) const;
  std::vector<std::string> names() const;

 private:
  std::string origin_;
  std::map<std::string, StoredTensor, std::less<>> tensors_;
  std::map<std::string, std::string, std::less<>> foreign_types_;
};

/// A file's bytes, read as they are touched.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

struct TensorToStore {
  std::string name;
  DType dtype;
  std::vector<std::int64_t> shape;
  std::function<void(char* bytes)> fill;  ///< Writes the elements, densely.
};

/// Holds one tensor in memory at a time.
void write_safetensors(const std::filesystem::path& path, std::vector<TensorToStore> tensors);

}  // namespace sdpa
