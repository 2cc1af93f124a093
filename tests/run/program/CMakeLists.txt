sdpa_test(program sdpa_program)
