sdpa_test(worker sdpa_backends sdpa_device sdpa_worker)
