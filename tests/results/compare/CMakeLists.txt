sdpa_test(compare sdpa_compare)
