// Stands for xz's signals.c. A guest gets no signals, so there are none to catch or block.

#include <signal.h>

volatile sig_atomic_t user_abort;

void signals_init(void) {}
void signals_block(void) {}
void signals_unblock(void) {}
void signals_exit(void) {}
