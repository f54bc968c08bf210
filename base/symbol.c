/* Searches the symbol tables of the file that an address was loaded from. dladdr sees only exported
 * symbols, which most callbacks and globals are not. */
#include "base/symbol.h"

#include "base/cxx_runtime.h"
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct module_search {
    uintptr_t address; /* relative to the module, once it is found */
    char path[512];    /* empty for the program itself */
} module_search;

static int find_module(struct dl_phdr_info *module, size_t, void *context) {
    module_search *search = context;
    uintptr_t offset = search->address - module->dlpi_addr;
    for (const Elf64_Phdr *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || offset - segment->p_vaddr >= segment->p_memsz) continue;
        search->address = offset;
        snprintf(search->path, sizeof search->path, "%s", module->dlpi_name);
        return 1;
    }
    return 0;
}

/* A mapped file, which may have been replaced or truncated since it was loaded. */
typedef struct elf_file {
    const char *bytes;
    size_t size;
} elf_file;

static const void *get_range(elf_file file, uint64_t offset, uint64_t size) {
    return offset <= file.size && size <= file.size - offset ? file.bytes + offset : nullptr;
}

static void write_name(const char *mangled, uintptr_t offset, char *name, size_t capacity) {
    const cxx_runtime *runtime = cxx_runtime_get();
    char *demangled = runtime->demangle && !strncmp(mangled, "_Z", 2)
                          ? runtime->demangle(mangled, nullptr, nullptr, nullptr)
                          : nullptr;
    /* GCC appends ".0" to a static local, and ".cold" or ".lto_priv.0" to others. */
    int length = (int)(demangled ? strlen(demangled) : strcspn(mangled, "."));
    if (offset)
        snprintf(name, capacity, "%.*s+%zu", length, demangled ? demangled : mangled, offset);
    else
        snprintf(name, capacity, "%.*s", length, demangled ? demangled : mangled);
    free(demangled);
}

static bool search_symbols(elf_file file, uintptr_t address, char *name, size_t capacity) {
    const Elf64_Ehdr *header = get_range(file, 0, sizeof *header);
    const Elf64_Shdr *sections =
        header ? get_range(file, header->e_shoff, header->e_shnum * sizeof *sections) : nullptr;
    for (size_t i = 0; sections && i < header->e_shnum; i++) {
        const Elf64_Shdr *table = &sections[i];
        if ((table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) ||
            table->sh_link >= header->e_shnum)
            continue;
        size_t names_size = sections[table->sh_link].sh_size;
        const char *names = get_range(file, sections[table->sh_link].sh_offset, names_size);
        const Elf64_Sym *symbols = get_range(file, table->sh_offset, table->sh_size);
        if (!names || !symbols || !names_size || names[names_size - 1]) continue;
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbol;
             symbol++) {
            unsigned type = ELF64_ST_TYPE(symbol->st_info);
            if ((type != STT_FUNC && type != STT_OBJECT) || symbol->st_name >= names_size ||
                address - symbol->st_value >= symbol->st_size)
                continue;
            write_name(names + symbol->st_name, address - symbol->st_value, name, capacity);
            return true;
        }
    }
    return false;
}

void symbol_format(const void *address, char *name, size_t capacity) {
    module_search module = {.address = (uintptr_t)address};
    if (!dl_iterate_phdr(find_module, &module)) {
        snprintf(name, capacity, "%p", address);
        return;
    }
    int fd = open(*module.path ? module.path : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    struct stat status;
    void *bytes = fd >= 0 && !fstat(fd, &status)
                      ? mmap(nullptr, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                      : MAP_FAILED;
    if (fd >= 0) close(fd);
    if (bytes == MAP_FAILED ||
        !search_symbols((elf_file){bytes, (size_t)status.st_size}, module.address, name, capacity))
        snprintf(name, capacity, "%s+0x%zx",
                 *module.path ? basename(module.path) : program_invocation_short_name,
                 module.address);
    if (bytes != MAP_FAILED) munmap(bytes, (size_t)status.st_size);
}
