cay_program(cay-hello small/hello.c)
cay_program(cay-counter small/counter.c)
cay_program(cay-stack small/stack.c)

add_subdirectory(cache)
add_subdirectory(frames)
add_subdirectory(nats)
add_subdirectory(search)
add_subdirectory(words)
