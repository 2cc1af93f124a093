sdpa_test(core sdpa_core)
