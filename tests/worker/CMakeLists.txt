sdpa_test(measure sdpa_backends sdpa_device sdpa_measure)
