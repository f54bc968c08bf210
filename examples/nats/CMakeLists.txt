if(TARGET cay_nats)
  cay_program(cay-nats-shop shop.c LIBRARIES cay::nats)
endif()
