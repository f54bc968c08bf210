# libcay-cbor. libcay-nats compiles the codec too, so the two share no private ABI.
set(codec decoder.c encoder.c file.c item.c layout.c scanner.c sharing.c type_set.c)
set(sources ${codec} cbor.c)
list(TRANSFORM codec PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(CAY_CBOR_CODEC_SOURCES ${codec} PARENT_SCOPE)

cay_add_extension(cbor DESCRIPTION "Cay's values as CBOR, in memory and in files" SOURCES ${sources})
