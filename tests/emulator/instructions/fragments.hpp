// Which lane holds which element of the matrices of mma.m16n8k8, mma.m16n8k16 and ldmatrix.
// `element` counts a lane's values through its registers, low half first; `packed` is values to a register.
#pragma once

namespace sdpa::emulator {

struct Position {
  int row, column;
};

/// In A, which is 16 by k.
constexpr Position position_in_a(int lane, int element, int packed) {
  const int word = element / packed;
  return {lane / 4 + word % 2 * 8, (word / 2 * 4 + lane % 4) * packed + element % packed};
}

/// In B, which is k by 8.
constexpr Position position_in_b(int lane, int element, int packed) {
  return {(element / packed * 4 + lane % 4) * packed + element % packed, lane / 4};
}

/// In C and D, which are 16 by 8.
constexpr Position position_in_c(int lane, int element) {
  return {lane / 4 + element / 2 * 8, lane % 4 * 2 + element % 2};
}

/// In one of ldmatrix's 8 by 8 matrices as it lies in memory. Lane 8 * matrix + row gives a row's address.
constexpr Position position_in_tile(int lane, int element, bool transposed) {
  const Position plain{lane / 4, lane % 4 * 2 + element};
  return transposed ? Position{plain.column, plain.row} : plain;
}

}  // namespace sdpa::emulator
