#include "core/case_fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "support/errors.hpp"

namespace sdpa {
namespace {

using Words = std::vector<std::string>;
const Words mask_words{"none", "bool", "additive", "padding"};
const Words layout_words{"bhsd", "bshd"};
const Words view_words{"packed", "fused", "offset", "strided", "mixed", "far"};
const Words distribution_words{"normal", "uniform", "outliers"};
const Words slot_words{"finite", "nan"};
const Words pass_words{"forward", "backward", "forward_backward"};
const Words causal_words{"false", "top_left", "bottom_right", "true"};

// A size has values on each side of every power of two, and others that are no multiple of a tile.
const std::string long_lengths =
    "17 23 31 32 | 33 41 47 48 63 64 | 65 77 96 100 113 127 128! || 129! 160 191 192 193 211! 255 256! | "
    "257! 300 320 383 384 385 449 511 512 | 513 640 700 768 777 1000 1023 1024 || "
    "1025 1300 1536 2047 2048 2049 3000 4095 || 4096 4097 5000 8191 8192 8193 12288 16383 16384 16385 | "
    "20000 32767 32768 32769 40000 65535 65536 65537 100003 131071 131072 131073";
const std::string query_lengths = "1! || 2 3 4! | 5 7 8 9 13 15 16 || " + long_lengths;
const std::string key_lengths =
    "3 2 4 5 7 8 9 13 15 16 | 1 || seq_len! | seq_len+1 seq_len-1 seq_len+64 2*seq_len! || " + long_lengths;
const std::string batch_sizes =
    "1! || 2! | 3 4 5 7 8 | 9 16 17 31 32 33 || 64 65 128 129 256 257 512 513 1024 1025 | "
    "2048 2049 4096 4097 8193 16385 32769 | 65536 65537 131073";
const std::string group_sizes =
    "kv_heads! || 2*kv_heads! | 3*kv_heads 5*kv_heads 6*kv_heads 7*kv_heads | 4*kv_heads! 8*kv_heads || "
    "9*kv_heads 12*kv_heads 16*kv_heads 17*kv_heads | "
    "24*kv_heads 32*kv_heads 33*kv_heads 48*kv_heads 64*kv_heads 71*kv_heads 128*kv_heads 129*kv_heads";
const std::string head_counts = "1! || 2! | 3 4 5 6 7 8 | 9 12 16 17 32 33 40 64 65 128 129 257 1025 65537";
const std::string head_sizes =
    "8 16 32 | 1 2 3 4 7 12 20 24 || 33 36 40 48 56 63 | 64! || 65 88 100 104 112 120 127 | 72 80 96 | 128! "
    "|| "
    "129 136 144 160 224 | 192 | 256 | 257 264 320 384 512 576 1024";
const std::string value_sizes =
    "head_dim || 1 3 8 16 24 | 32 40 64! 72 96 128! | 160 192 256 512 | head_dim-8 2*head_dim | head_dim-64!";
const std::string left_windows =
    "none || 0 | 1 2 3 7 15 16 17 | 31 32 50 63! 64! 65 | 100 127! 128! 129 200 255 256 300 511 512 | "
    "1023 1024 4095 4096 32768 65536 | kv_len-2 kv_len-1 kv_len seq_len 2147483647";
const std::string right_windows =
    "none || 0! | 1 2 7 16 31 | 63 64 65 100 128 300 | kv_len-1 seq_len-1 2147483647";
const std::string page_sizes =
    "none || 1 | 2 3 5 8 | 16! 32 | 24 48 80 100 | 64! 128! 256! | 192 320 512 528 1024 2048";
const std::string span_lengths =
    "1 2 3 7 16 24 | 32 63 64! 65 100 | 128! 129 200 256 1000 8192 | kv_len-1 kv_len+1";
const std::string selection_sizes =
    "none || 1 2 3 7 16! | 32 33 64! 100 128! 129 | 256 512! 1000 2048! | kv_len-1 kv_len kv_len+1";
// probes/lengths.cpp gives these their lengths.
const std::string ragged_arrangements =
    "none || any! | equal whole_tiles | same_queries! | same_past! | some_decode one_long || no_queries | "
    "no_keys | empty";
const std::string document_arrangements = "none || any! | short | one whole_tiles";

std::string dtype_classes() {
  std::string classes;
  for (const DTypeTraits& traits : all_dtypes()) {
    if (is_floating(traits.dtype))
      classes += fmt::format("{}{} || ", traits.name, traits.bytes <= 4 ? "!" : "");
  }
  return classes + "float8_e4m3";
}

template <typename Value>
FieldValue or_null(const std::optional<Value>& value) {
  return value ? FieldValue(*value) : FieldValue();
}

template <typename Value>
auto& member_of(Value Problem::* member, auto& item) {
  return item.problem.*member;
}

template <typename Value>
auto& member_of(Value Case::* member, auto& item) {
  return item.*member;
}

template <auto Member>
CaseField size_field(std::string_view name, const std::string& classes) {
  return {name, false, [](const Case& item) -> FieldValue { return item.problem.*Member; },
          [](Case& item, const FieldValue& value) { item.problem.*Member = as_integer(value, 1); }, classes};
}

template <auto Member, std::int64_t Least>
CaseField optional_count_field(std::string_view name, const std::string& classes) {
  return {name, true, [](const Case& item) { return or_null(item.problem.*Member); },
          [](Case& item, const FieldValue& value) {
            item.problem.*Member = is_off(value) ? std::nullopt : std::optional(as_integer(value, Least));
          },
          classes};
}

/// The member is zero where the field is off.
template <auto Member>
CaseField positive_count_field(std::string_view name, const std::string& classes) {
  return {name, true,
          [](const Case& item) { return item.problem.*Member == 0 ? FieldValue() : item.problem.*Member; },
          [](Case& item, const FieldValue& value) {
            item.problem.*Member = is_off(value) ? 0 : as_integer(value, 1);
          },
          classes};
}

template <auto Member, auto Read>
CaseField compound_field(std::string_view name, const std::string& classes) {
  return {name, true, [](const Case& item) { return or_null(item.problem.*Member); },
          [](Case& item, const FieldValue& value) {
            item.problem.*Member = is_off(value) ? std::nullopt : std::optional(Read(value));
          },
          classes};
}

template <auto Member>
CaseField switch_field(std::string_view name) {
  return {name, true, [](const Case& item) -> FieldValue { return item.problem.*Member; },
          [](Case& item, const FieldValue& value) { item.problem.*Member = as_boolean(value); },
          "false || true"};
}

template <auto Member, const Words& Choices>
CaseField choice_field(std::string_view name) {
  return {name, true,
          [](const Case& item) -> FieldValue {
            return Choices[static_cast<std::size_t>(member_of(Member, item))];
          },
          [](Case& item, const FieldValue& value) {
            auto& choice = member_of(Member, item);
            const bool off = Choices[0] == "none" && is_off(value);
            choice =
                static_cast<std::remove_reference_t<decltype(choice)>>(off ? 0 : as_choice(value, Choices));
          },
          join(Choices, " || ")};
}

DType dtype_among(const FieldValue& value, const std::vector<DType>& accepted) {
  std::string word = lowercase(trim(to_text(value)));
  for (const std::string_view library : {"torch.", "numpy.", "np.", "jnp.", "paddle.", "tf."}) {
    if (word.starts_with(library)) word.erase(0, library.size());
  }
  std::ranges::replace(word, '-', '_');
  Words names;
  for (const DTypeTraits& traits : all_dtypes()) {
    const bool is_named = word == traits.name || std::ranges::count(split(traits.aliases, ' '), word) > 0;
    if (std::ranges::count(accepted, traits.dtype) > 0) {
      if (is_named) return traits.dtype;
      names.emplace_back(traits.name);
    } else if (is_named && is_quantised(traits.dtype)) {
      throw InputError(fmt::format("{0} is for the KV cache alone; set kv_dtype to {0}", traits.name));
    }
  }
  throw InputError(fmt::format("got {}. {}", in_quotes(to_text(value)), suggest(word, names)));
}

std::vector<DType> input_dtypes() {
  std::vector<DType> accepted;
  for (const DTypeTraits& traits : all_dtypes())
    if (is_floating(traits.dtype) || traits.dtype == DType::float8_e4m3) accepted.push_back(traits.dtype);
  return accepted;
}

Words names_of_dtypes(std::span<const DType> dtypes) {
  Words names;
  for (const DType dtype : dtypes) names.emplace_back(name_of(dtype));
  return names;
}

std::string cache_classes() { return join(names_of_dtypes(cache_dtypes), " | "); }

Words cache_words() {
  Words words = names_of_dtypes(cache_dtypes);
  words.emplace_back("all");
  return words;
}

void set_dtype(Case& item, const FieldValue& value) {
  item.problem.dtype = dtype_among(value, input_dtypes());
}

/// Nothing if it comes to the `usual` type.
std::optional<DType> own_cache_dtype(const FieldValue& value, DType of_q, DType usual) {
  // vLLM calls it auto.
  const std::string word = lowercase(trim(to_text(value)));
  if (is_off(value) || word == "auto" || word == "kv_dtype") return std::nullopt;
  std::vector accepted(cache_dtypes.begin(), cache_dtypes.end());
  accepted.push_back(of_q);
  const DType dtype = word == "dtype" ? of_q : dtype_among(value, accepted);
  return dtype == usual ? std::nullopt : std::optional(dtype);
}

void set_kv_dtype(Case& item, const FieldValue& value) {
  Problem& problem = item.problem;
  problem.kv_dtype = own_cache_dtype(value, problem.dtype, problem.dtype);
  if (problem.v_dtype == problem.cache_dtype()) problem.v_dtype.reset();
}

FieldValue get_v_dtype(const Case& item) {
  return item.problem.v_dtype ? FieldValue(std::string(name_of(*item.problem.v_dtype))) : FieldValue();
}

void set_v_dtype(Case& item, const FieldValue& value) {
  item.problem.v_dtype = own_cache_dtype(value, item.problem.dtype, item.problem.cache_dtype());
}

FieldValue get_causal(const Case& item) {
  if (item.problem.causal == Causal::none) return false;
  return causal_words[static_cast<std::size_t>(item.problem.causal)];
}

void set_causal(Case& item, const FieldValue& value) {
  Problem& problem = item.problem;
  const std::size_t choice = is_off(value) ? 0 : as_choice(value, causal_words);
  if (causal_words[choice] != "true") {
    problem.causal = static_cast<Causal>(choice);
    return;
  }
  if (problem.ragged ? problem.ragged->seq_lens != problem.ragged->kv_lens
                     : problem.seq_len != problem.kv_len) {
    throw InputError(
        fmt::format("true is ambiguous when the lengths differ ({}). Accepted: \"top_left\" (as in PyTorch), "
                    "\"bottom_right\" (as in flash-attn, and for decoding with a KV cache)",
                    problem.ragged ? "seq_lens and kv_lens"
                                   : fmt::format("seq_len {}, kv_len {}", problem.seq_len, problem.kv_len)));
  }
  problem.causal = Causal::top_left;
}

void set_scale(Case& item, const FieldValue& value) {
  Problem& problem = item.problem;
  problem.scale.reset();
  if (is_off(value)) return;
  // Spelling out the default gives the same case, though d ** -0.5 and 1 / sqrt(d) may round differently.
  const double scale = as_finite_number(value);
  const double usual = problem.effective_scale();
  if (std::abs(scale - usual) > 2 * (std::nextafter(usual, 2.0) - usual)) problem.scale = scale;
}

/// A tensors file has none.
FieldValue get_distribution(const Case& item) {
  if (!item.tensors.empty()) return {};
  return distribution_words[static_cast<std::size_t>(item.distribution)];
}

void set_distribution(Case& item, const FieldValue& value) {
  if (to_text(value).empty()) return;
  item.distribution = static_cast<Distribution>(as_choice(value, distribution_words));
}

void set_softcap(Case& item, const FieldValue& value) {
  const double cap = is_off(value) ? 0 : as_finite_number(value);
  if (cap < 0) reject(value, "a positive number, or null for none");
  item.problem.softcap = cap == 0 ? std::nullopt : std::optional(cap);
}

/// Without pages there are no slots, so a sweep of page sizes may include none.
void set_unused_slots(Case& item, const FieldValue& value) {
  const auto choice = static_cast<UnusedSlots>(as_choice(value, slot_words));
  item.unused_slots = item.problem.page_size ? choice : UnusedSlots::finite;
  item.problem.spare_pages = item.unused_slots == UnusedSlots::nan ? 1 : 0;
}

void set_dropout(Case& item, const FieldValue& value) {
  const double rate = is_off(value) ? 0 : as_finite_number(value);
  if (rate < 0 || rate >= 1) reject(value, "a probability from 0 up to, but not including, 1");
  item.problem.dropout = rate;
}

/// For a switch that only varies another option, so that `check` covers its pairs and not its triples.
CaseField without_a_band(CaseField field) {
  field.classes = "false | true";
  return field;
}

CaseField explained(std::string_view help, CaseField field, Words words = {}) {
  field.help = help;
  field.words = std::move(words);
  return field;
}

}  // namespace

const std::vector<CaseField>& case_fields() {
  static const std::vector<CaseField> fields{
      explained("Free text, kept in the results",
                {"name", false, [](const Case& item) -> FieldValue { return item.name; },
                 [](Case& item, const FieldValue& value) { item.name = to_text(value); }}),
      explained("Sequences (default: 1)", size_field<&Problem::batch>("batch", batch_sizes)),
      explained("Query heads (default: 1)", size_field<&Problem::heads>("heads", group_sizes)),
      explained("Heads of K and V; it divides heads (default: heads)",
                size_field<&Problem::kv_heads>("kv_heads", head_counts)),
      explained("Queries; required, unless tensors, ragged or documents sets it",
                size_field<&Problem::seq_len>("seq_len", query_lengths)),
      explained("Keys (default: seq_len)", size_field<&Problem::kv_len>("kv_len", key_lengths)),
      explained("The size of q and k; required, unless tensors or embed_dim sets it",
                size_field<&Problem::head_dim>("head_dim", head_sizes)),
      explained("The size of v (default: head_dim)",
                size_field<&Problem::value_dim>("value_dim", value_sizes)),
      explained("The type of the inputs and the output (default: float32)",
                {"dtype", false,
                 [](const Case& item) -> FieldValue { return std::string(name_of(item.problem.dtype)); },
                 set_dtype, dtype_classes()},
                names_of_dtypes(input_dtypes())),
      explained("Packed sequences of different lengths, as seq_lens and kv_lens",
                compound_field<&Problem::ragged, as_ragged>("ragged", ragged_arrangements)),
      explained("Hides later keys; true needs equal lengths",
                {"causal", true, get_causal, set_causal, "false! || top_left! || bottom_right"},
                causal_words),
      explained("What q.k is multiplied by (default: 1 / sqrt(head_dim))",
                {"scale", true, [](const Case& item) -> FieldValue { return item.problem.effective_scale(); },
                 set_scale, "none || 0 | -0.125 -1 | 1e-6 0.01 | 0.05! 0.3 | 1! 4 30"}),
      explained("A seeded mask tensor", choice_field<&Case::mask, mask_words>("mask"), mask_words),
      explained("The order of the dimensions in memory",
                choice_field<&Problem::layout, layout_words>("layout"), layout_words),
      explained("Of the seeded q, k and v",
                {"distribution", true, get_distribution, set_distribution, "normal | uniform | outliers"},
                distribution_words),
      explained("A safetensors file with your own q, k and v",
                {"tensors", false,
                 [](const Case& item) { return item.tensors.empty() ? FieldValue() : item.tensors; },
                 [](Case& item, const FieldValue& value) { item.tensors = to_text(value); }}),
      explained("What is timed", choice_field<&Problem::pass, pass_words>("pass"), pass_words),
      explained("Keys seen before the query's own (default: all)",
                optional_count_field<&Problem::window_left, 0>("window_left", left_windows)),
      explained("Keys seen after the query's own (default: all)",
                optional_count_field<&Problem::window_right, 0>("window_right", right_windows)),
      explained("The cap in cap * tanh(score / cap) (default: off)",
                {"softcap", true, [](const Case& item) { return or_null(item.problem.softcap); }, set_softcap,
                 "none || 0.5 1.5 | 5 20 30! 50! 1000"}),
      explained("Adds -slope * distance to each score", switch_field<&Problem::alibi>("alibi")),
      explained("One logit for each head, in the denominator only", switch_field<&Problem::sinks>("sinks")),
      explained("The probability of dropping a weight (default: 0)",
                {"dropout", true, [](const Case& item) -> FieldValue { return item.problem.dropout; },
                 set_dropout, "0 || 0.01 0.1! 0.17 | 0.5 0.9"}),
      explained("The page length of a paged KV cache (default: off)",
                optional_count_field<&Problem::page_size, 1>("page_size", page_sizes)),
      explained("What a paged cache holds where no key is needed",
                {"unused_slots", true,
                 [](const Case& item) -> FieldValue {
                   return slot_words[static_cast<std::size_t>(item.unused_slots)];
                 },
                 set_unused_slots, "finite | nan"},
                slot_words),
      explained("The order of the dimensions in the tensors file",
                {"tensors_layout", true,
                 [](const Case& item) -> FieldValue {
                   return layout_words[static_cast<std::size_t>(item.tensors_layout)];
                 },
                 [](Case& item, const FieldValue& value) {
                   const auto layout = static_cast<Layout>(as_choice(value, layout_words));
                   item.tensors_layout = item.tensors.empty() ? Layout::bhsd : layout;
                 }},
                layout_words),
      explained(
          "The type of K and V (default: dtype); all is each that suits the case",
          {"kv_dtype", true,
           [](const Case& item) -> FieldValue { return std::string(name_of(item.problem.cache_dtype())); },
           set_kv_dtype, "dtype || " + cache_classes()},
          cache_words()),
      explained("V is the first value_dim columns of K", switch_field<&Problem::shared_kv>("shared_kv")),
      explained("Lengths that add up to seq_len: a query sees only its own document",
                compound_field<&Problem::documents, as_documents>("documents", document_arrangements)),
      explained("Keys that the causal mask hides from no query (default: 0)",
                {"prefix_len", true, [](const Case& item) -> FieldValue { return item.problem.prefix_len; },
                 [](Case& item, const FieldValue& value) {
                   item.problem.prefix_len = is_off(value) ? 0 : as_integer(value, 0);
                 },
                 "0 || " + span_lengths}),
      explained("A query sees only the keys of its own chunk (default: off)",
                positive_count_field<&Problem::chunk_size>("chunk_size", "none || " + span_lengths)),
      explained("Each head keeps a seeded share of the square blocks, as block and keep",
                compound_field<&Problem::block_sparsity, as_block_sparsity>(
                    "block_sparsity",
                    "none || 16:0.5 1:0.3 7:0.6 | 32:0.25 64:0.5! 100:0.6 | 128:0.5! 128:1 256:0.6")),
      explained("Also gives the logarithm of each row's denominator",
                switch_field<&Problem::return_lse>("return_lse")),
      explained("How the inputs lie in memory", choice_field<&Problem::view, view_words>("view"), view_words),
      explained("Also gives the gradients of the additive mask and the sinks",
                switch_field<&Problem::bias_grad>("bias_grad")),
      explained("How many key_indices name the keys that each query sees (default: off)",
                positive_count_field<&Problem::top_k>("top_k", selection_sizes)),
      explained("How many consecutive keys one index of top_k stands for (default: 1)",
                {"top_k_block", true, [](const Case& item) -> FieldValue { return item.problem.top_k_block; },
                 [](Case& item, const FieldValue& value) {
                   item.problem.top_k_block = is_off(value) ? 1 : as_integer(value, 1);
                 },
                 "1 | 2 3 4! 7 | 16 24 64 100 128!"}),
      explained("Each KV head has its own indices of top_k",
                without_a_band(switch_field<&Problem::top_k_per_head>("top_k_per_head"))),
      explained("A type for V alone (default: kv_dtype)",
                {"v_dtype", true, get_v_dtype, set_v_dtype,
                 "kv_dtype || dtype float16 bfloat16 | float8_e4m3 float8_e5m2 int8 | q8_0 q4_0 mxfp4 nvfp4"},
                names_of_dtypes(cache_dtypes)),
      explained("K and V are turned by a Hadamard matrix before they are quantised",
                switch_field<&Problem::kv_rotation>("kv_rotation")),
      // Attention kernels are what the search is for, so a layer has no classes.
      explained("Makes the case a whole layer of this width, with its projections (default: off)",
                optional_count_field<&Problem::embed_dim, 1>("embed_dim", "")),
      explained("How often a model makes this call; it weights the totals (default: 1)",
                {"calls", false, [](const Case& item) -> FieldValue { return item.calls; },
                 [](Case& item, const FieldValue& value) { item.calls = as_integer(value, 1); }}),
  };
  return fields;
}

const CaseField* find_case_field(std::string_view name) {
  const auto found = std::ranges::find(case_fields(), name, &CaseField::name);
  return found == case_fields().end() ? nullptr : &*found;
}

bool is_set(const CaseField& field, const Case& item) {
  if (!field.is_option) return false;
  const FieldValue value = field.get(item);
  const Case plain{.problem = {.head_dim = item.problem.head_dim, .dtype = item.problem.dtype}};
  return value != FieldValue() && value != field.get(plain);
}

std::vector<std::string> case_field_names() {
  std::vector<std::string> names;
  for (const CaseField& field : case_fields()) names.emplace_back(field.name);
  return names;
}

}  // namespace sdpa
