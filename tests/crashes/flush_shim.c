/* Preloaded into Millrace, to make a flush fail or to die at one.
 *
 * FAIL_NEXT_FLUSH  The next flush fails once the file that this names exists,
 * FAIL_FLUSH_OF    but only a flush of a file whose path ends in this, if it is set.
 * KILL_AT_FLUSH    The process is killed at its flush with this number, counted from 1.
 */

#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int path_ends_in(int file, const char *end) {
    char link[64], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, sizeof path), wanted = strlen(end);
    return length >= wanted && memcmp(path + length - wanted, end, wanted) == 0;
}

int fsync(int file) {
    static atomic_int flushes;
    const char *fatal = getenv("KILL_AT_FLUSH"), *trigger = getenv("FAIL_NEXT_FLUSH"), *only = getenv("FAIL_FLUSH_OF");
    if (fatal && ++flushes == atoi(fatal)) {
        kill(getpid(), SIGKILL);
    }
    if (trigger && (!only || path_ends_in(file, only)) && unlink(trigger) == 0) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) { return fsync(file); }
