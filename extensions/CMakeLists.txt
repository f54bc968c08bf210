# Optional libraries. Each is skipped when its dependencies are missing.
add_subdirectory(cbor)
add_subdirectory(tls)
add_subdirectory(nats)
