sdpa_test(encodings sdpa_encodings)
