#include "lib/symbols/vdso.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"

int vdso_open(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    AUTO(closep) int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return negative_errno();
    int r = file_write_all(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
    return r < 0 ? r : take_fd(&fd);
}
