# libcay-nats, on Cay's public API, libcay-tls and the CBOR codec.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
cay_add_extension(
  nats
  DESCRIPTION "Cay's ports across processes and machines, over NATS"
  MODULES jansson>=2.11 libcrypto>=3
  PACKAGES libjansson-dev libssl-dev
  EXTENSIONS tls
  SOURCES ${sources} ${CAY_CBOR_CODEC_SOURCES})
if(TARGET cay_nats)
  set_property(SOURCE client/handshake.c PROPERTY COMPILE_DEFINITIONS
                                                  CAY_VERSION_TEXT="${PROJECT_VERSION}")
endif()
