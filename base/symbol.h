/* Names the function or variable at an address, from the ELF symbol tables. Any thread. */
#ifndef BASE_SYMBOL_H
#define BASE_SYMBOL_H

#include <stddef.h>

/* Writes the demangled name, also of a static symbol, with "+offset" if `address` is inside it. For
 * a stripped file it writes "file+0xoffset", as addr2line takes it. It reads the file, so it is
 * slow. */
void symbol_format(const void *address, char *name, size_t capacity);

#endif
