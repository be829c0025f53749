// What xz's configure script would find. liblzma.h has the features of the library.

#include "liblzma.h"

#define PACKAGE "xz"
#define PACKAGE_NAME "XZ Utils"
#define PACKAGE_BUGREPORT "xz@tukaani.org"
#define PACKAGE_URL "https://tukaani.org/xz/"

#define NDEBUG 1
#define ASSUME_RAM 1024
#define HAVE_CLOCK_GETTIME 1
#define HAVE_CLOCK_MONOTONIC 1
#define HAVE_DECODERS 1
#define HAVE_ENCODERS 1
#define HAVE_FUTIMENS 1
#define HAVE_INTTYPES_H 1
#define HAVE_LZIP_DECODER 1
#define HAVE_MBRTOWC 1
#define HAVE_STRUCT_STAT_ST_ATIM_TV_NSEC 1
#define HAVE_VASPRINTF 1
#define HAVE_WCWIDTH 1
#define TUKLIB_FAST_UNALIGNED_ACCESS 1

// A guest gets no signals.
#include <signal.h>
#undef SIGALRM

// The files of a sandbox have one owner.
#define fchown(...) 0
#define geteuid() 0
