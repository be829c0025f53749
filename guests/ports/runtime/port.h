// Included before each C file of a port, to redirect its calls to the functions in src/.

#define _GNU_SOURCE 1
#define _WASI_EMULATED_SIGNAL 1
#define _WASI_EMULATED_GETPID 1
#define _WASI_EMULATED_PROCESS_CLOCKS 1

#define main port_main
#define chmod port_chmod
#define localtime_r port_localtime_r
#define mktime port_mktime
#define system port_system

int port_copy_mode(const char *from, const char *to);
int port_system(const char *script);
