cay_add_extension(
  tls
  DESCRIPTION "TLS for Cay's streams, on OpenSSL"
  MODULES openssl>=3
  PACKAGES libssl-dev
  SOURCES context.c error.c session.c)
