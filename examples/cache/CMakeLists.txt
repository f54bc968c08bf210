# The shard is a library of its own, so that the fuzzer can build it too.
set(shard_sources boxing.c byte_queue.c client.c commands.c connection_commands.c key_commands.c
                  operations.c pipeline.c protocol.c reply.c shard.c store.c transaction.c)
add_library(cache_shard INTERFACE)
target_sources(cache_shard INTERFACE ${shard_sources})
cay_program(cay-cache main.c server.c LIBRARIES cache_shard)
