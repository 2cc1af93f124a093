sdpa_test(library sdpa::sdpa)
