#pragma once

namespace sdpa {

/// An Implementation whose library can be called in several forms, of which each plan keeps the fastest.
class SeveralForms {
 public:
  virtual ~SeveralForms() = default;

  /// Keeps the last plan's form from this case's next plans. False if that leaves none.
  virtual bool pass_over_form() const = 0;
};

}  // namespace sdpa
