#include "core/encodings/safetensors.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/dtype.hpp"
#include "core/encodings/json.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::uint64_t largest_header = std::uint64_t{16} << 20;

std::vector<std::int64_t> read_counts(const Json& entry, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && value.get<std::uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, is_count)) {
    throw InputError(fmt::format("\"{}\" must be a list of whole numbers", key));
  }
  return list->get<std::vector<std::int64_t>>();
}

std::int64_t stored_size(DType dtype, const std::vector<std::int64_t>& shape) {
  std::int64_t bytes = size_of(dtype);
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) throw InputError("its element count overflows 64 bits");
  }
  return bytes;
}

std::string_view bytes_of(const Json& entry, std::string_view data) {
  const std::vector<std::int64_t> offsets = read_counts(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1])
    throw InputError("\"data_offsets\" must be [begin, end]");
  if (offsets[1] > std::ssize(data)) {
    throw InputError(fmt::format("it ends at byte {} of {}: the file is truncated", offsets[1], data.size()));
  }
  return data.substr(static_cast<std::size_t>(offsets[0]), static_cast<std::size_t>(offsets[1] - offsets[0]));
}

/// The path is an argument of the line, so that it stays text.
std::string conversion_advice(std::string_view content, const std::string& path) {
  const bool is_zip = content.starts_with("PK");
  const auto advice = [&](std::string_view what, std::string_view imports, std::string_view tensors) {
    const std::filesystem::path target = std::filesystem::path(path).replace_extension(".safetensors");
    return fmt::format(" {}:\n  python -c 'import sys, {}; save_file({}, sys.argv[1])' {} {}", what, imports,
                       tensors,
                       printable(shell_word(target == path ? path + ".safetensors" : target.string())),
                       printable(shell_word(path)));
  };
  if (content.starts_with("\x93NUMPY")) {
    return " It is one NumPy array. Join those of q, k and v with:\n  python -c 'import sys, numpy; from "
           "safetensors.numpy import save_file; save_file({n: numpy.load(p).copy() for n, p in zip(\"qkv\", "
           "sys.argv[2:])}, sys.argv[1])' qkv.safetensors q.npy k.npy v.npy";
  }
  if (is_zip && content.substr(0, 300).find(".npy") != std::string_view::npos) {
    return advice("It is a zip file, as numpy.savez writes. Convert it with",
                  "numpy; from safetensors.numpy import save_file",
                  "{n: a.copy() for n, a in numpy.load(sys.argv[2]).items()}");
  }
  if (!is_zip && !content.starts_with("\x80\x02")) return "";
  return advice(
      is_zip ? "It is a zip file, as torch.save writes. Convert it with" : "It is a pickle. Convert it with",
      "torch; from safetensors.torch import save_file; t = torch.load(sys.argv[2], \"cpu\", "
      "weights_only=True)",
      "{n: x.detach().contiguous().clone() for n, x in (t.items() if isinstance(t, dict) else zip(\"qkv\", "
      "t))}");
}

void refuse_overlaps(const std::map<const char*, std::pair<std::size_t, std::string>>& extents,
                     std::string_view bytes) {
  const auto next = extents.lower_bound(bytes.data());
  const auto overlaps = [&](auto other) {
    return other->first < bytes.data() + bytes.size() && bytes.data() < other->first + other->second.first;
  };
  for (const auto other : {next, next == extents.begin() ? extents.end() : std::prev(next)}) {
    if (other != extents.end() && overlaps(other))
      throw InputError(fmt::format("its bytes overlap those of {}, which the format forbids",
                                   in_quotes(other->second.second)));
  }
}

}  // namespace

Safetensors::Safetensors(std::string_view content, std::string origin) : origin_(std::move(origin)) {
  std::uint64_t length = UINT64_MAX;
  if (content.size() >= sizeof length) std::memcpy(&length, content.data(), sizeof length);
  if (length > largest_header || length > content.size() - sizeof length) {
    throw InputError(
        fmt::format("{}: not a safetensors file, or truncated: it has no whole header of up to 16 MiB.{}",
                    printable(origin_), conversion_advice(content, origin_)));
  }
  const Json header = parse_json(std::string(content.substr(sizeof length, length)), origin_ + " (header)");
  if (!header.is_object()) throw InputError(printable(origin_) + ": the header is not a JSON object");
  std::map<const char*, std::pair<std::size_t, std::string>> extents;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    try {
      const auto type = entry.find("dtype");
      if (type == entry.end() || !type->is_string()) throw InputError("it has no \"dtype\"");
      const std::string_view bytes = bytes_of(entry, content.substr(sizeof length + length));
      if (!bytes.empty()) {
        refuse_overlaps(extents, bytes);
        extents[bytes.data()] = {bytes.size(), name};
      }
      const auto known =
          std::ranges::find(all_dtypes(), type->get<std::string>(), &DTypeTraits::safetensors_code);
      if (known == all_dtypes().end() || is_quantised(known->dtype)) {
        foreign_types_[name] = type->get<std::string>();
        continue;
      }
      StoredTensor tensor{known->dtype, read_counts(entry, "shape"), bytes};
      if (const std::int64_t size = stored_size(tensor.dtype, tensor.shape); size != std::ssize(bytes)) {
        throw InputError(fmt::format("its shape needs {} bytes, but it has {}", size, bytes.size()));
      }
      tensors_[name] = std::move(tensor);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: tensor {}: {}", printable(origin_), in_quotes(name), error.what()));
    }
  }
}

const StoredTensor* Safetensors::find(std::string_view name) const {
  if (const auto foreign = foreign_types_.find(name); foreign != foreign_types_.end()) {
    std::string accepted;
    for (const DTypeTraits& traits : all_dtypes())
      if (is_floating(traits.dtype)) accepted += fmt::format("{}, ", traits.safetensors_code);
    throw InputError(fmt::format("{}: tensor {} has dtype {}. Accepted: {}and BOOL for a mask",
                                 printable(origin_), in_quotes(name), in_quotes(foreign->second), accepted));
  }
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

std::vector<std::string> Safetensors::names() const {
  std::vector<std::string> all;
  all.reserve(tensors_.size() + foreign_types_.size());
  for (const auto& [name, tensor] : tensors_) all.push_back(name);
  for (const auto& [name, type] : foreign_types_) all.push_back(name);
  return all;
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) throw_file_error("read", path);
  if (!S_ISREG(status.st_mode)) throw InputError(printable(path.string()) + " is not a regular file");
  if (status.st_size == 0) return;
  size_ = static_cast<std::size_t>(status.st_size);
  data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data_ == MAP_FAILED) throw_file_error("read", path);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void write_safetensors(const std::filesystem::path& path, std::vector<TensorToStore> tensors) {
  // Widest first, so that every tensor is aligned to its element.
  std::ranges::stable_sort(tensors, std::greater{},
                           [](const TensorToStore& tensor) { return size_of(tensor.dtype); });
  Json header = Json::object();
  std::int64_t end = 0;
  for (const TensorToStore& tensor : tensors) {
    const std::int64_t begin = std::exchange(end, end + stored_size(tensor.dtype, tensor.shape));
    header[tensor.name] = {{"dtype", traits_of(tensor.dtype).safetensors_code},
                           {"shape", tensor.shape},
                           {"data_offsets", {begin, end}}};
  }
  std::string text = dump_json(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{text.size()});
  text.insert(0, length.data(), length.size());

  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file || !write_all(file.get(), text)) throw_file_error("write", path);
  for (const TensorToStore& tensor : tensors) {
    std::string bytes(static_cast<std::size_t>(stored_size(tensor.dtype, tensor.shape)), '\0');
    tensor.fill(bytes.data());
    if (!write_all(file.get(), bytes)) throw_file_error("write", path);
  }
}

}  // namespace sdpa
