CFLAGS = -Wall -Werror

rms: main.o stats.o
	$(CC) -o $@ $^
