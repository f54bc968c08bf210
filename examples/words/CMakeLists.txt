cay_program(cay-words common.c display.c main.c merger.c ranking.c walker.c worker.c)
