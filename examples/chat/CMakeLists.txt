cay_program(cay-chat chat.c)
