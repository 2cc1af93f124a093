// A file of its own, because Boost.Math is slow to compile.
#include <boost/math/distributions/students_t.hpp>

#include "support/statistics/statistics.hpp"

namespace sdpa {

double student_critical_value(double tail, double degrees_of_freedom) {
  namespace math = boost::math;
  using InDouble = math::policies::policy<math::policies::promote_double<false>>;
  return quantile(complement(math::students_t_distribution<double, InDouble>(degrees_of_freedom), tail));
}

}  // namespace sdpa
