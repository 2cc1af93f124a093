sdpa_test(io sdpa_io)
