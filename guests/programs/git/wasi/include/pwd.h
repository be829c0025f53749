/* A sandbox has no table of users, so a look-up finds nobody. */

struct passwd {
    char *pw_dir;
};

#define getpwuid_r(uid, entry, buffer, size, found) (*(found) = NULL, 0)
