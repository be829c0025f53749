/* Comes before each of libgit2's sources, and gives it what wasi-libc lacks. */

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

/* File calls that know of modes. They are in src/system/files.rs. */
int cohab_stat(const char *path, struct stat *out, int follow);
int cohab_chmod(const char *path, mode_t mode);
int cohab_open(const char *path, int flags, mode_t mode);
DIR *cohab_opendir(const char *path);
struct dirent *cohab_readdir(DIR *directory);
int cohab_closedir(DIR *directory);

static inline int cohab_open_variadic(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    return cohab_open(path, flags, mode);
}

#define stat(path, out) cohab_stat(path, out, 1)
#define lstat(path, out) cohab_stat(path, out, 0)
#define chmod cohab_chmod
#define open cohab_open_variadic
#define opendir cohab_opendir
#define readdir cohab_readdir
#define closedir cohab_closedir

/* A sandbox has one user, and process ids only salt a seed that comes from /dev/urandom. */
#define getuid() 0
#define geteuid() 0
#define getgid() 0
#define getpid() 0
#define getppid() 0
#define getpgid(pid) 0
#define getsid(pid) 0
