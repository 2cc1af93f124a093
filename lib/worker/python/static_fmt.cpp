// fmt's compiled part, so that the worker library needs no libfmt.so and, through that, no libstdc++.so.
#include <fmt/format-inl.h>

#include <locale>

// The templates that fmt's headers declare and leave to its library.
template std::locale fmt::locale_ref::get<std::locale>() const;

namespace fmt::detail {

template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);

}  // namespace fmt::detail
