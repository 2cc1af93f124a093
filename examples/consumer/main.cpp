#include <iostream>
#include <sdpa/sdpa.hpp>
#include <vector>

int main() try {
  // With Q at zero every visible key has the same weight, so each row is the mean of the values that it sees.
  std::vector<float> q(3), k(3), v{2, 4, 9}, out(3);
  const auto column = [](std::vector<float>& data) {
    return sdpa::TensorView::contiguous(data.data(), sdpa::DType::float32, {1, 1, 3, 1});
  };

  const sdpa::Backend used = sdpa::scaled_dot_product_attention(column(q), column(k), column(v), column(out),
                                                                {.causal = sdpa::Causal::top_left});
  std::cout << sdpa::name_of(used) << ": " << out[0] << ' ' << out[1] << ' ' << out[2] << '\n';

  try {
    const sdpa::KernelScope only_flash(sdpa::Backend::flash);
    sdpa::scaled_dot_product_attention(column(q), column(k), column(v), column(out), {.scale = 1e31});
  } catch (const sdpa::NoBackendError& error) {
    std::cout << error.what() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
