/* Preloaded into the server. The next flush fails once the file that FAIL_NEXT_FLUSH names exists. */

#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
    if (unlink(getenv("FAIL_NEXT_FLUSH")) == 0) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) { return fsync(file); }
